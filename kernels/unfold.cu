// Each token with its neighbours. A thread has four columns of one token. The wide matrix is addressed as `width`
// rows of `columns` for each token.
#include "elements.cuh"

// The rows of the sequence that holds `row`.
struct Extent {
    long long start, end;

    DEVICE Extent(const unsigned* offsets, int sequences, long long row) {
        int low = 0, high = sequences;
        while (high - low > 1) {
            int middle = low + (high - low) / 2;
            (offsets[middle] <= row ? low : high) = middle;
        }
        start = offsets[low], end = offsets[high];
    }

    DEVICE bool holds(long long row) const { return start <= row && row < end; }
};

extern "C" __global__ void unfold_forward(const float* input, const unsigned* offsets, float* wide, int sequences,
                                          int columns, int width) {
    Place<4> place(columns);
    if (place.row >= offsets[sequences]) return;
    Extent sequence(offsets, sequences, place.row);
    for (int slot = 0; slot < width; slot++) {
        long long source = place.row - (width - 1) / 2 + slot;
        Floats<4> values = {};
        if (sequence.holds(source)) values = load(input, Run<4>(source, place.column, columns));
        store(wide, Run<4>(place.row * width + slot, place.column, columns), values);
    }
}

extern "C" __global__ void unfold_backward(const float* wide, const unsigned* offsets, float* sums, int sequences,
                                           int columns, int width) {
    Place<4> place(columns);
    if (place.row >= offsets[sequences]) return;
    Extent sequence(offsets, sequences, place.row);
    Floats<4> sum = {};
    for (int slot = width - 1; slot >= 0; slot--) {
        long long reader = place.row + (width - 1) / 2 - slot;
        if (!sequence.holds(reader)) continue;
        Floats<4> term = load(wide, Run<4>(reader * width + slot, place.column, columns));
        EACH(i, 4) sum[i] += term[i];
    }
    store(sums, Run<4>(place.row, place.column, columns), sum);
}
