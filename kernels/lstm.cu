// The recurrence of an LSTM, forward and backward. docs/kernels/lstm.md has the maths and the layouts.
//
// Sequences are sorted by length and cut into tiles of 16. A block owns 16 units of one direction, and at each step a
// thread owns one unit of one sequence. Blocks pass states to each other through two buffers that take turns.
// The persistent kernels keep a block's weights in shared memory and meet at a barrier after each step; the step
// kernels read them from global memory and are launched once a step. All else is the same code.
#include "elements.cuh"

constexpr int GATES = 4;
constexpr int TILE_ROWS = 16;
constexpr int SLICE_UNITS = 16;
constexpr int THREADS = TILE_ROWS * SLICE_UNITS;
// A chunk of a product's depth is four 16-byte words, one for each lane of a quad.
constexpr int CHUNK_WORDS = 4;
// The start of shared memory, where warps leave their parts of a product.
constexpr int PARTS_BYTES = 18432;
// Each barrier's counter has a cache line to itself.
constexpr int COUNTER_STRIDE = 32;

// Members that only fill up the last tile have a length of -1.
struct alignas(16) Member {
    int sequence, first_token, length, unused;
};

// `carries` and `previous` are null when there will be no backward pass.
template <class T> struct Direction {
    const float* weight;
    T *gates, *carries, *previous;
};

template <class T> struct Layer {
    Direction<T> forward, reverse;
    const Member* members;
    // [direction][slice][chunk][column][word]
    uint4* packed_weights;
    // [turn][direction][member][chunk][word], zero wherever nothing is written.
    uint4* exchange;
    unsigned* counters;
    int units, directions, tiles, chunks;

    DEVICE Direction<T> tensors(int direction) const { return direction == 0 ? forward : reverse; }

    DEVICE uint4* exchange_row(int step, int direction, int row) const {
        long long buffer = (step & 1) * directions + direction;
        return exchange + (buffer * tiles * TILE_ROWS + row) * chunks * CHUNK_WORDS;
    }
};

// One unit of one sequence at one step. Step -1 stands for the first state.
template <class T> struct Cell : Direction<T> {
    Member member;
    int step, direction, unit, units, directions;
    // This sequence's row in the buffer that the next step multiplies.
    T* sent;

    DEVICE bool exists() const { return step < member.length && unit < units; }
    DEVICE bool is_last() const { return step + 1 == member.length; }
    DEVICE long long token(int at) const { return member.first_token + (direction == 0 ? at : member.length - 1 - at); }
    DEVICE long long in_states(long long row) const { return (row * directions + direction) * units + unit; }
    DEVICE T& gate(int gate) const { return this->gates[(token(step) * GATES + gate) * units + unit]; }
    DEVICE T& carry(int carry) const { return this->carries[(token(step) * 2 + carry) * units + unit]; }
};

DEVICE void set(float& target, float value) { target = value; }
DEVICE void set(bf16& target, float value) { target = to_bf16(value); }
DEVICE float value_or_zero(const float* values, long long at) { return values ? values[at] : 0.0f; }
DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + fast_exp(-x)); }

// A pass says what a step's product is and what a cell does with it. `fetch` needs nothing from other blocks, so its
// loads are under way while the block waits for them.
struct Forward {
    const float *first_hidden, *first_cell;
    float *hidden, *last_hidden, *last_cell;

    // Each gate of each of the block's units, from the previous hidden state.
    static constexpr int COLUMNS = GATES * SLICE_UNITS;
    DEVICE static int step_of(int round, int) { return round - 1; }
    DEVICE static bool multiplies(int step, int) { return step >= 0; }
    DEVICE static float weight(const float* weights, int units, int gate, int unit, int depth) {
        return depth < units ? weights[((long long)gate * units + unit) * units + depth] : 0.0f;
    }

    template <class T> struct Inputs {
        T gates[GATES];
        float hidden, cell;
    };

    template <class T> DEVICE void fetch(const Cell<T>& at, Inputs<T>& inputs) const {
        long long state = at.in_states(at.member.sequence);
        if (at.step < 0) {
            inputs.hidden = value_or_zero(first_hidden, state);
            inputs.cell = value_or_zero(first_cell, state);
        } else {
            EACH(gate, GATES) inputs.gates[gate] = at.gate(gate);
            inputs.cell = last_cell[state];
        }
    }

    template <class T> DEVICE void finish(const Cell<T>& at, const Inputs<T>& inputs, Floats<GATES> sums) const {
        float shown = inputs.hidden, cell = inputs.cell;
        if (at.step >= 0) {
            EACH(gate, GATES) sums[gate] += to_float(inputs.gates[gate]);
            float input = sigmoid(sums[0]), forget = sigmoid(sums[1]), output = sigmoid(sums[3]);
            float candidate = tanhf(sums[2]), added = input * candidate, kept = forget * cell;
            cell = added + kept;
            float squashed = tanhf(cell);
            shown = output * squashed;
            hidden[at.in_states(at.token(at.step))] = shown;
            if (at.carries) {
                set(at.gate(0), added * (1.0f - input));
                set(at.gate(1), kept * (1.0f - forget));
                set(at.gate(2), input - added * candidate);
                set(at.gate(3), shown * (1.0f - output));
                set(at.carry(0), output - shown * squashed);
                set(at.carry(1), 1.0f - forget);
            }
        }
        set(at.sent[at.unit], shown);
        last_cell[at.in_states(at.member.sequence)] = cell;
        if (at.is_last()) last_hidden[at.in_states(at.member.sequence)] = shown;
        else if (at.previous) set(at.previous[at.token(at.step + 1) * at.units + at.unit], shown);
    }
};

// These are gradients. `cell` holds the cell state's on the way, and the first cell state's at the end.
struct Backward {
    const float *hidden, *last_hidden, *last_cell;
    float *first_hidden, *cell;

    // The gradient of each of the block's hidden units, from those of the next step's gates.
    static constexpr int COLUMNS = SLICE_UNITS;
    DEVICE static int step_of(int round, int longest) { return longest - 1 - round; }
    DEVICE static bool multiplies(int step, int longest) { return step + 1 < longest; }
    DEVICE static float weight(const float* weights, int units, int, int unit, int depth) {
        return depth < GATES * units ? weights[(long long)depth * units + unit] : 0.0f;
    }

    template <class T> struct Inputs {
        T slopes[GATES], cell_slope, leak;
        float result, last_hidden, cell;
    };

    template <class T> DEVICE void fetch(const Cell<T>& at, Inputs<T>& inputs) const {
        long long state = at.in_states(at.member.sequence);
        inputs.cell = value_or_zero(at.is_last() ? last_cell : cell, state);
        if (at.is_last()) inputs.last_hidden = value_or_zero(last_hidden, state);
        if (at.step < 0) return;
        inputs.result = value_or_zero(hidden, at.in_states(at.token(at.step)));
        EACH(gate, GATES) inputs.slopes[gate] = at.gate(gate);
        inputs.cell_slope = at.carry(0), inputs.leak = at.carry(1);
    }

    template <class T> DEVICE void finish(const Cell<T>& at, const Inputs<T>& inputs, Floats<1> product) const {
        long long state = at.in_states(at.member.sequence);
        float of_hidden = at.is_last() ? inputs.last_hidden : product[0], of_cell = inputs.cell;
        if (at.step >= 0) {
            of_hidden += inputs.result;
            of_cell += of_hidden * to_float(inputs.cell_slope);
            EACH(gate, GATES) {
                float of_sum = (gate == 3 ? of_hidden : of_cell) * to_float(inputs.slopes[gate]);
                set(at.sent[gate * at.units + at.unit], of_sum);
                set(at.gate(gate), of_sum);
            }
            of_cell -= of_cell * to_float(inputs.leak);
        } else if (first_hidden) {
            first_hidden[state] = of_hidden;
        }
        cell[state] = of_cell;
    }
};

// A lane's word of one chunk, in rows `lane / 4` and `lane / 4 + 8` of a tile.
struct RowWords {
    uint4 upper, lower;
};

// Adds a chunk's share to N results of 16 x 8, held as `mma_16x8x16` holds them. The order of the depth is free as
// long as both operands keep the same one, so eight neighbours in a row serve as a lane's fragments of two products.
template <int N> DEVICE void add_chunk(float (&sums)[N][4], RowWords rows, const uint4* weights, bf16) {
    const unsigned first[4] = {rows.upper.x, rows.lower.x, rows.upper.y, rows.lower.y};
    const unsigned second[4] = {rows.upper.z, rows.lower.z, rows.upper.w, rows.lower.w};
    EACH(n, N) {
        uint4 column = weights[n * WARP + lane_index()];
        mma_16x8x16(sums[n], first, column.x, column.y);
        mma_16x8x16(sums[n], second, column.z, column.w);
    }
}

DEVICE uint4 word_of_neighbour(uint4 word, int flip) {
    if (flip == 0) return word;
    return make_uint4(__shfl_xor_sync(ALL_LANES, word.x, flip), __shfl_xor_sync(ALL_LANES, word.y, flip),
                      __shfl_xor_sync(ALL_LANES, word.z, flip), __shfl_xor_sync(ALL_LANES, word.w, flip));
}

DEVICE void add_products(float& sum, uint4 left, uint4 right) {
    sum = fmaf(__uint_as_float(left.x), __uint_as_float(right.x), sum);
    sum = fmaf(__uint_as_float(left.y), __uint_as_float(right.y), sum);
    sum = fmaf(__uint_as_float(left.z), __uint_as_float(right.z), sum);
    sum = fmaf(__uint_as_float(left.w), __uint_as_float(right.w), sum);
}

// The same in exact f32. The lanes of a quad take the four words in different orders, which keeps them on different
// banks of shared memory.
template <int N> DEVICE void add_chunk(float (&sums)[N][4], RowWords rows, const uint4* weights, float) {
    int own = lane_index() % CHUNK_WORDS;
    EACH(flip, CHUNK_WORDS) {
        uint4 upper = word_of_neighbour(rows.upper, flip), lower = word_of_neighbour(rows.lower, flip);
        EACH(n, N) EACH(i, 2) {
            uint4 column = weights[n * WARP + (2 * own + i) * CHUNK_WORDS + (own ^ flip)];
            add_products(sums[n][i], upper, column);
            add_products(sums[n][2 + i], lower, column);
        }
    }
}

// Multiplies a tile's rows by the block's weights, and gives each thread the columns of its own row and unit.
// Warps share out the depth, so rows go from global memory straight to registers, with all their loads in flight.
template <class T, int COLUMNS>
DEVICE Floats<COLUMNS / SLICE_UNITS> multiply(const uint4* rows, const uint4* weights, int chunks) {
    constexpr int WARP_COLUMNS = COLUMNS < 32 ? COLUMNS : 32, PARTS = THREADS / WARP / (COLUMNS / WARP_COLUMNS);
    constexpr int IN_FLIGHT = sizeof(T) == 2 ? 4 : 2, STRIDE = COLUMNS + 8;
    static_assert(PARTS * TILE_ROWS * STRIDE * sizeof(float) <= PARTS_BYTES, "the parts must fit");
    int part = warp_index() % PARTS, first_column = warp_index() / PARTS * WARP_COLUMNS;
    int row = lane_index() / CHUNK_WORDS, word = lane_index() % CHUNK_WORDS;
    const uint4 *upper = rows + row * chunks * CHUNK_WORDS + word, *lower = upper + 8 * chunks * CHUNK_WORDS;
    const uint4* columns = weights + first_column * CHUNK_WORDS;

    float sums[WARP_COLUMNS / 8][4] = {};
    for (int first = part; first < chunks; first += IN_FLIGHT * PARTS) {
        RowWords words[IN_FLIGHT] = {};
        EACH(i, IN_FLIGHT) {
            int chunk = first + i * PARTS;
            if (chunk < chunks) words[i] = {upper[chunk * CHUNK_WORDS], lower[chunk * CHUNK_WORDS]};
        }
        EACH(i, IN_FLIGHT) {
            int chunk = first + i * PARTS;
            if (chunk < chunks) add_chunk(sums, words[i], columns + chunk * COLUMNS * CHUNK_WORDS, T{});
        }
    }

    float* parts = dynamic_shared<float>();
    EACH(n, WARP_COLUMNS / 8) EACH(half, 2) {
        float* pair = parts + (part * TILE_ROWS + row + 8 * half) * STRIDE + first_column + 8 * n + 2 * word;
        *reinterpret_cast<float2*>(pair) = make_float2(sums[n][2 * half], sums[n][2 * half + 1]);
    }
    __syncthreads();
    const float* own = parts + threadIdx.x / SLICE_UNITS * STRIDE + threadIdx.x % SLICE_UNITS;
    Floats<COLUMNS / SLICE_UNITS> totals = {};
    EACH(i, COLUMNS / SLICE_UNITS) EACH(each, PARTS) totals[i] += own[each * TILE_ROWS * STRIDE + i * SLICE_UNITS];
    return totals;
}

// Takes this block's units of one tile through one step. `wait` returns once the step before is complete everywhere.
template <class T, class Pass, class Wait>
DEVICE void take_step(const Layer<T>& layer, const Pass& pass, int direction, int tile, int step, const uint4* weights,
                      Wait wait) {
    int first_row = tile * TILE_ROWS, row = first_row + threadIdx.x / SLICE_UNITS;
    int unit = blockIdx.y * SLICE_UNITS + threadIdx.x % SLICE_UNITS;
    T* sent = reinterpret_cast<T*>(layer.exchange_row(step, direction, row));
    Member member = layer.members[row];
    Cell<T> cell{layer.tensors(direction), member, step, direction, unit, layer.units, layer.directions, sent};
    bool multiplies = Pass::multiplies(step, layer.members[first_row].length);
    typename Pass::template Inputs<T> inputs = {};
    if (cell.exists()) pass.fetch(cell, inputs);
    wait();
    Floats<Pass::COLUMNS / SLICE_UNITS> product = {};
    const uint4* received = layer.exchange_row(step + 1, direction, first_row);
    if (multiplies) product = multiply<T, Pass::COLUMNS>(received, weights, layer.chunks);
    if (cell.exists()) pass.finish(cell, inputs, product);
}

template <class Pass, class T> DEVICE int slice_words(const Layer<T>& layer) {
    return layer.chunks * Pass::COLUMNS * CHUNK_WORDS;
}

// The packed weights of this block's units. In every kernel, blocks along y are the slices of the units.
template <class Pass, class T> DEVICE uint4* slice_weights(const Layer<T>& layer, int direction) {
    return layer.packed_weights + ((long long)direction * gridDim.y + blockIdx.y) * slice_words<Pass>(layer);
}

// Rounds the weights and puts them in the order in which warps read them. A thread makes one word.
template <class Pass, class T> DEVICE void pack_weights(const Layer<T>& layer) {
    constexpr int VALUES = sizeof(uint4) / sizeof(T);
    int word = blockIdx.x * THREADS + threadIdx.x, direction = blockIdx.z;
    if (word >= slice_words<Pass>(layer)) return;
    int column = word / CHUNK_WORDS % Pass::COLUMNS, chunk = word / CHUNK_WORDS / Pass::COLUMNS;
    int unit = blockIdx.y * SLICE_UNITS + column % SLICE_UNITS;
    int depth = (chunk * CHUNK_WORDS + word % CHUNK_WORDS) * VALUES;
    const float* weights = layer.tensors(direction).weight;
    Floats<VALUES> values = {};
    if (unit < layer.units) {
        EACH(i, VALUES) values[i] = Pass::weight(weights, layer.units, column / SLICE_UNITS, unit, depth + i);
    }
    store(reinterpret_cast<T*>(slice_weights<Pass>(layer, direction)), Run<VALUES>(word, 0, VALUES), values);
}

// One step of the tiles along x, which the host has limited to those that have it.
template <class Pass, class T> DEVICE void run_one_step(const Layer<T>& layer, const Pass& pass, int step) {
    take_step(layer, pass, blockIdx.z, blockIdx.x, step, slice_weights<Pass>(layer, blockIdx.z), [] {});
}

// Every step. The blocks along y are a team, which takes every `gridDim.x`-th tile and has a barrier of its own.
template <class Pass, class T> DEVICE void run_all_steps(const Layer<T>& layer, const Pass& pass, int first_direction) {
    int direction = first_direction + blockIdx.z, team = blockIdx.x;
    uint4* weights = dynamic_shared<uint4>() + PARTS_BYTES / sizeof(uint4);
    const uint4* packed = slice_weights<Pass>(layer, direction);
    for (int word = threadIdx.x; word < slice_words<Pass>(layer); word += THREADS) {
        copy_async(weights + word, packed + word);
    }
    commit_copies();
    wait_for_copies<0>();

    GridBarrier barrier(layer.counters + (direction * gridDim.x + team) * COUNTER_STRIDE, gridDim.y);
    int longest = layer.members[team * TILE_ROWS].length;
    for (int round = 0; round <= longest; round++) {
        int step = Pass::step_of(round, longest);
        for (int tile = team; tile < layer.tiles && step < layer.members[tile * TILE_ROWS].length; tile += gridDim.x) {
            take_step(layer, pass, direction, tile, step, weights, [&] {
                // Later tiles wait only for the parts of the last product to be read.
                if (tile == team) barrier.wait_for_arrivals();
                else __syncthreads();
            });
        }
        barrier.arrive();
    }
}

// `blocks` is how many a multiprocessor must have the registers for.
#define LSTM_KERNELS(name, Pass, T, blocks)                                                    \
    extern "C" __global__ void lstm_pack_##name(Layer<T> layer) { pack_weights<Pass>(layer); } \
    extern "C" __global__ void __launch_bounds__(THREADS, blocks)                              \
        lstm_step_##name(Layer<T> layer, Pass pass, int step) {                                \
        run_one_step(layer, pass, step);                                                       \
    }                                                                                          \
    extern "C" __global__ void __launch_bounds__(THREADS, blocks)                              \
        lstm_persistent_##name(Layer<T> layer, Pass pass, int first_direction) {               \
        run_all_steps(layer, pass, first_direction);                                           \
    }

LSTM_KERNELS(forward_bf16, Forward, bf16, 2)
LSTM_KERNELS(backward_bf16, Backward, bf16, 2)
LSTM_KERNELS(forward_f32, Forward, float, 1)
LSTM_KERNELS(backward_f32, Backward, float, 1)
