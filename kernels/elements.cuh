// Reading and writing a few neighbouring values at once: in one wide access where they are aligned, and one by one at
// a ragged edge. A kernel written with these takes any shape.
#pragma once
#include "common.cuh"

// Up to N neighbours of one row. N is 4 (16 bytes of f32) or 8 (16 bytes of bf16).
template <int N> struct Run {
    long long first;
    int count;
    bool is_aligned;

    // Those of the row that start at `column`, a multiple of N. Past the row's end the count is zero or less.
    DEVICE Run(long long row, int column, int columns)
        : first(row * columns + column), count(columns - column), is_aligned(row * columns % N == 0) {}

    DEVICE bool is_vector() const { return is_aligned && count >= N; }

    // The run that starts `columns` further along the row, a multiple of N.
    DEVICE Run after(int columns) const {
        Run run = *this;
        run.first += columns, run.count -= columns;
        return run;
    }
};

// The values of a run, in registers.
template <int N> struct Floats {
    float values[N];

    DEVICE float& operator[](int i) { return values[i]; }
    DEVICE float operator[](int i) const { return values[i]; }
};

// Unrolls a statement over the values of a run, which keeps them in registers.
#define EACH(i, N) _Pragma("unroll") for (int i = 0; i < (N); i++)

template <int N> struct alignas(2 * N) Bf16Pairs {
    unsigned pairs[N / 2];
};

// Values past the run's count are `missing`.
template <int N, class T> DEVICE Floats<N> load_singly(const T* data, Run<N> run, float missing) {
    Floats<N> loaded;
    EACH(i, N) loaded[i] = i < run.count ? to_float(data[run.first + i]) : missing;
    return loaded;
}

template <int N> DEVICE Floats<N> load(const float* data, Run<N> run, float missing = 0.0f) {
    if (!run.is_vector()) return load_singly(data, run, missing);
    Floats<N> loaded;
    EACH(i, N / 4) {
        float4 four = reinterpret_cast<const float4*>(data + run.first)[i];
        loaded[4 * i] = four.x, loaded[4 * i + 1] = four.y, loaded[4 * i + 2] = four.z, loaded[4 * i + 3] = four.w;
    }
    return loaded;
}

template <int N> DEVICE Floats<N> load(const bf16* data, Run<N> run, float missing = 0.0f) {
    if (!run.is_vector()) return load_singly(data, run, missing);
    Bf16Pairs<N> packed = *reinterpret_cast<const Bf16Pairs<N>*>(data + run.first);
    Floats<N> loaded;
    EACH(i, N / 2) loaded[2 * i] = low_bf16(packed.pairs[i]), loaded[2 * i + 1] = high_bf16(packed.pairs[i]);
    return loaded;
}

template <int N> DEVICE void store(float* data, Run<N> run, const Floats<N>& values) {
    if (run.is_vector()) {
        EACH(i, N / 4) {
            float4 four = make_float4(values[4 * i], values[4 * i + 1], values[4 * i + 2], values[4 * i + 3]);
            reinterpret_cast<float4*>(data + run.first)[i] = four;
        }
    } else {
        EACH(i, N) if (i < run.count) data[run.first + i] = values[i];
    }
}

template <int N> DEVICE void store(bf16* data, Run<N> run, const Floats<N>& values) {
    if (run.is_vector()) {
        Bf16Pairs<N> packed;
        EACH(i, N / 2) packed.pairs[i] = pack_bf16(values[2 * i], values[2 * i + 1]);
        *reinterpret_cast<Bf16Pairs<N>*>(data + run.first) = packed;
    } else {
        EACH(i, N) if (i < run.count) data[run.first + i] = to_bf16(values[i]);
    }
}

// A tensor of f32 or bf16, or none: what Rust's `AnyType(tensor)` becomes. Every thread takes the same branch.
struct Elements {
    void* data;
    long long is_bf16;

    DEVICE bool exists() const { return data != nullptr; }
};

template <int N> DEVICE Floats<N> load(Elements tensor, Run<N> run, float missing = 0.0f) {
    if (tensor.is_bf16) return load(static_cast<const bf16*>(tensor.data), run, missing);
    return load(static_cast<const float*>(tensor.data), run, missing);
}

template <int N> DEVICE void store(Elements tensor, Run<N> run, const Floats<N>& values) {
    if (tensor.is_bf16) store(static_cast<bf16*>(tensor.data), run, values);
    else store(static_cast<float*>(tensor.data), run, values);
}

// Where this thread works when the grid has one thread for each N columns of each row.
template <int N> struct Place {
    long long row;
    int column;

    DEVICE explicit Place(int columns) {
        unsigned runs_per_row = (columns + N - 1u) / N;
        row = thread_in_grid() / runs_per_row;
        column = (int)(thread_in_grid() - row * runs_per_row) * N;
    }
};

// The run of this thread when the grid has one thread for each N of `count` values.
template <int N> DEVICE Run<N> flat_run(long long count) {
    Run<N> run(thread_in_grid(), 0, N);
    run.count = (int)min((long long)N, count - run.first);
    return run;
}

// The sum of four columns over rows `row_of(0)` to `row_of(count - 1)`, in that order, with several loads in flight.
template <class RowOf>
DEVICE Floats<4> sum_of_rows(const float* matrix, int column, int columns, unsigned count, RowOf row_of) {
    constexpr int IN_FLIGHT = 8;
    Floats<4> sum = {};
    for (unsigned first = 0; first < count; first += IN_FLIGHT) {
        Floats<4> rows[IN_FLIGHT] = {};
        EACH(k, IN_FLIGHT) if (first + k < count) rows[k] = load(matrix, Run<4>(row_of(first + k), column, columns));
        EACH(k, IN_FLIGHT) EACH(i, 4) sum[i] += rows[k][i];
    }
    return sum;
}
