// Runs each wrapper of ptx.cuh alone, so that a real GPU can be compared with the PTX manual one instruction at a time.
// Thread t takes its registers from input[t], and leaves its results in output[t].
#include "common.cuh"

struct Registers {
    unsigned words[12];
};

DEVICE void store_words(uint4* output, const unsigned (&words)[4]) {
    output[thread_in_grid()] = make_uint4(words[0], words[1], words[2], words[3]);
}

DEVICE uint4 first_words(const Registers& registers) {
    return make_uint4(registers.words[0], registers.words[1], registers.words[2], registers.words[3]);
}

extern "C" __global__ void probe_mma(const Registers* input, uint4* output) {
    const unsigned* words = input[threadIdx.x].words;
    unsigned a[4], result[4];
    float sum[4];
    for (int i = 0; i < 4; i++) a[i] = words[i], sum[i] = __uint_as_float(words[6 + i]);
    mma_16x8x16(sum, a, words[4], words[5]);
    for (int i = 0; i < 4; i++) result[i] = __float_as_uint(sum[i]);
    store_words(output, result);
}

// Each lane supplies the row that another lane stored, so the rows are not in address order.
DEVICE const uint4* stage_rows(const Registers* input) {
    __shared__ uint4 rows[WARP];
    rows[threadIdx.x] = first_words(input[threadIdx.x]);
    __syncthreads();
    return &rows[threadIdx.x * 5 % WARP];
}

extern "C" __global__ void probe_load_tiles(const Registers* input, uint4* output) {
    unsigned tiles[4];
    load_tiles(tiles, stage_rows(input));
    store_words(output, tiles);
}

extern "C" __global__ void probe_load_tiles_transposed(const Registers* input, uint4* output) {
    unsigned tiles[4];
    load_tiles_transposed(tiles, stage_rows(input));
    store_words(output, tiles);
}

// Reads the next lane's copy from the older of two groups. Every third copy is filled with zeros.
extern "C" __global__ void probe_copy_async(const Registers* input, uint4* output) {
    uint4* rows = dynamic_shared<uint4>();
    copy_async(&rows[threadIdx.x], input[threadIdx.x].words, threadIdx.x % 3 != 0);
    commit_copies();
    copy_async(&rows[WARP + threadIdx.x], input[threadIdx.x].words + 4);
    commit_copies();
    wait_for_copies<1>();
    __syncthreads();
    uint4 older = rows[(threadIdx.x + 1) % WARP];
    wait_for_copies<0>();
    uint4 newer = rows[WARP + threadIdx.x];
    output[threadIdx.x] = make_uint4(older.x, older.w, newer.x, newer.w);
}

extern "C" __global__ void probe_pack_bf16(const Registers* input, uint4* output) {
    const unsigned* words = input[threadIdx.x].words;
    unsigned pair = pack_bf16(__uint_as_float(words[0]), __uint_as_float(words[1]));
    output[threadIdx.x] = make_uint4(pair, __float_as_uint(low_bf16(pair)), __float_as_uint(high_bf16(pair)), 0);
}

extern "C" __global__ void probe_fast_exp2(const Registers* input, uint4* output) {
    unsigned powers[4];
    for (int i = 0; i < 4; i++) powers[i] = __float_as_uint(fast_exp2(__uint_as_float(input[threadIdx.x].words[i])));
    store_words(output, powers);
}

extern "C" __global__ void probe_reductions(const Registers* input, uint4* output) {
    __shared__ float scratch[WARP];
    float value = __uint_as_float(input[threadIdx.x].words[0]);
    float results[4] = {warp_sum(value, 4), warp_max(value), block_sum(value, scratch), block_max(value, scratch)};
    unsigned words[4];
    for (int i = 0; i < 4; i++) words[i] = __float_as_uint(results[i]);
    store_words(output, words);
}

// Four times over, every thread publishes a word and takes the one of the same thread in the next block.
extern "C" __global__ void probe_grid_barrier(const Registers* input, uint4* output, unsigned* board,
                                              unsigned* counter) {
    GridBarrier barrier(counter, gridDim.x);
    unsigned taken[4];
    for (int round = 0; round < 4; round++) {
        board[thread_in_grid()] = input[thread_in_grid()].words[round];
        barrier.wait();
        taken[round] = board[(blockIdx.x + 1) % gridDim.x * blockDim.x + threadIdx.x];
        barrier.wait();
    }
    store_words(output, taken);
}
