// A stand-in for libcublas: cublasGemmEx on column-major matrices, for the documented f32 and bf16 combinations.
#include <algorithm>
#include <bit>
#include <vector>

#include "internal.h"

using namespace emulator;

namespace {

enum Status { SUCCESS = 0, ALLOC_FAILED = 3, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
enum Type { F32 = 0, BF16 = 14 };
constexpr int COMPUTE_F32 = 68;

// A column-major matrix, with the rows and columns that it has after any transposition.
struct Matrix {
    void* data;
    Type type;
    size_t rows, columns, leading;
    bool transposed;

    size_t offset(size_t row, size_t column) const {
        return transposed ? row * leading + column : column * leading + row;
    }
    bool is_valid() const { return leading >= std::max<size_t>(1, transposed ? columns : rows); }

    void require_in_bounds() const {
        if (rows * columns == 0) return;
        require_allocated(data, (offset(rows - 1, columns - 1) + 1) * (type == F32 ? 4 : 2), "a cuBLAS matrix");
    }

    float get(size_t row, size_t column) const {
        if (type == F32) return static_cast<float*>(data)[offset(row, column)];
        return std::bit_cast<float>(uint32_t(static_cast<uint16_t*>(data)[offset(row, column)]) << 16);
    }

    void set(size_t row, size_t column, float value) const {
        if (type == F32) static_cast<float*>(data)[offset(row, column)] = value;
        else static_cast<uint16_t*>(data)[offset(row, column)] = round_to_bf16(value);
    }
};

void multiply(float alpha, const Matrix& a, const Matrix& b, float beta, const Matrix& c) {
    std::vector<float> dense_a(a.rows * a.columns), sums(c.rows);
    for (size_t i = 0; i < dense_a.size(); i++) dense_a[i] = a.get(i % a.rows, i / a.rows);
    for (size_t column = 0; column < c.columns; column++) {
        std::ranges::fill(sums, 0.0f);
        for (size_t inner = 0; inner < a.columns; inner++) {
            float factor = b.get(inner, column);
            for (size_t row = 0; row < c.rows; row++) sums[row] += dense_a[inner * a.rows + row] * factor;
        }
        // When beta is zero, C need not hold numbers.
        for (size_t row = 0; row < c.rows; row++) {
            c.set(row, column, alpha * sums[row] + (beta == 0 ? 0 : beta * c.get(row, column)));
        }
    }
}

}  // namespace

extern "C" {

Status cublasCreate_v2(void** handle) { return require_context(), *handle = &device_mutex, SUCCESS; }
Status cublasDestroy_v2(void*) { return SUCCESS; }
Status cublasSetStream_v2(void*, void*) { return SUCCESS; }

Status cublasSetWorkspace_v2(void*, void*, size_t) { return SUCCESS; }

Status cublasSetMathMode(void*, int mode) {
    constexpr int TF32 = 3;
    if ((mode & 15) == TF32) fail("TF32 is not emulated, and f32 products must be exact");
    return SUCCESS;
}

Status cublasGemmEx(void*, int transpose_a, int transpose_b, int m, int n, int k, const float* alpha, void* a_data,
                    Type a_type, int lda, void* b_data, Type b_type, int ldb, const float* beta, void* c_data,
                    Type c_type, int ldc, int compute_type, int) {
    std::lock_guard lock(device_mutex);
    require_context();
    static long products = 0;
    if (++products == setting("XINHUO_EMULATOR_FAILING_PRODUCT", 0)) return ALLOC_FAILED;
    if (std::min({m, n, k, lda, ldb, ldc}) < 0) return INVALID_VALUE;
    if (compute_type != COMPUTE_F32 || a_type != b_type || (a_type == F32 && c_type != F32)) return NOT_SUPPORTED;
    Matrix a{a_data, a_type, size_t(m), size_t(k), size_t(lda), transpose_a != 0};
    Matrix b{b_data, b_type, size_t(k), size_t(n), size_t(ldb), transpose_b != 0};
    Matrix c{c_data, c_type, size_t(m), size_t(n), size_t(ldc), false};
    for (const Matrix& matrix : {a, b, c}) {
        if (!matrix.is_valid()) return INVALID_VALUE;
        matrix.require_in_bounds();
    }
    submit([=, alpha = *alpha, beta = *beta] { multiply(alpha, a, b, beta, c); });
    return SUCCESS;
}

}  // extern "C"
