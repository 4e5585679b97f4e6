// The maximum of each sequence. A thread has one column of one sequence; the pooled rows are `stride` wide, and this
// input's columns start at `offset` in them.
#include "elements.cuh"

extern "C" __global__ void max_pool_forward(const float* input, const unsigned* offsets, float* maxima, int sequences,
                                            int columns, int stride, int offset) {
    Place<1> place(columns);
    if (place.row >= sequences) return;
    long long start = offsets[place.row], end = offsets[place.row + 1];
    float maximum = start < end ? -infinity() : 0.0f;
#pragma unroll 8
    for (long long row = start; row < end; row++) {
        float value = input[row * columns + place.column];
        maximum = value > maximum || value != value ? value : maximum;
    }
    maxima[place.row * stride + offset + place.column] = maximum;
}

extern "C" __global__ void max_pool_backward(const float* __restrict__ input, const unsigned* offsets,
                                             const float* maxima, const float* gradient, float* __restrict__ spread,
                                             int sequences, int columns, int stride, int offset) {
    Place<1> place(columns);
    if (place.row >= sequences) return;
    long long pooled = place.row * stride + offset + place.column, end = offsets[place.row + 1];
    float maximum = maxima[pooled], unspent = gradient[pooled];
#pragma unroll 8
    for (long long row = offsets[place.row]; row < end; row++) {
        bool is_below = input[row * columns + place.column] < maximum;
        spread[row * columns + place.column] = is_below ? 0.0f : unspent;
        unspent = is_below ? unspent : 0.0f;
    }
}
