// The product of a vector and a CSR matrix whose rows are all short.
#include "number.cuh"
#include "sparse_parameters.cuh"

template <class I>
__device__ __forceinline__ void find_long_row(const RowSearch& p) {
    const I* const offsets = pointer<I>(p.offsets);
    const i64 row = i64(blockIdx.x) * BLOCK_ROWS + threadIdx.x;
    if (row < p.rows && offsets[row + 1] - offsets[row] > LONGEST_ROW) *pointer<int>(p.found) = 1;
}

template <class R>
__device__ __forceinline__ R scalar(const RowProduct& p, int which) {
    R number;
    memcpy(&number, p.numbers + which, sizeof(R));
    return p.scalars[which] ? *pointer<R>(p.scalars[which]) : number;
}

// A block's rows have one run of entries. Its threads multiply a chunk of those side by side, whatever their rows, and
// then each adds up the terms of its own row, from left to right.
template <class R, class I>
__device__ __forceinline__ void multiply(const RowProduct& p) {
    // The gaps spread rows of 8, 16 or 32 terms over the banks.
    constexpr int EACH = 4, CHUNK = EACH * BLOCK_ROWS, BANKS = 128 / sizeof(R);
    __shared__ R terms[CHUNK + CHUNK / BANKS];
    const I* const offsets = pointer<I>(p.offsets);
    const i64 top = i64(blockIdx.x) * BLOCK_ROWS, row = top + threadIdx.x;
    const auto offset = [&](i64 at) { return __ldcs(offsets + min(at, p.rows)); };
    const I first = offset(top);
    const int count = offset(top + BLOCK_ROWS) - first, start = offset(row) - first, end = offset(row + 1) - first;
    const I* const columns = pointer<I>(p.columns) + first;
    const R *const values = pointer<R>(p.values) + first, *const x = pointer<R>(p.x);

    R sum = 0;
    for (int base = 0; base < count; base += CHUNK) {
        I places[EACH];
        R factors[EACH];
        // The matrix is read once, so it should be the first to leave the cache. Idle threads take the last entry again.
#pragma unroll
        for (int u = 0; u < EACH; u++) {
            const int entry = min(base + u * BLOCK_ROWS + int(threadIdx.x), count - 1);
            places[u] = __ldcs(columns + entry), factors[u] = __ldcs(values + entry);
        }
#pragma unroll
        for (int u = 0; u < EACH; u++) factors[u] *= x[places[u]];
        if (base > 0) __syncthreads();
#pragma unroll
        for (int u = 0; u < EACH; u++) {
            const unsigned term = u * BLOCK_ROWS + threadIdx.x;
            terms[term + term / BANKS] = factors[u];
        }
        __syncthreads();
        for (int term = max(start - base, 0); term < min(end - base, CHUNK); term++) {
            sum += terms[term + unsigned(term) / BANKS];
        }
    }
    if (row >= p.rows) return;
    R& y = pointer<R>(p.y)[row];
    const R scaled = scalar<R>(p, 0) * sum, beta = scalar<R>(p, 1);
    y = beta == 0 ? scaled : scaled + beta * y;
}

#define KERNEL(name, P) extern "C" __global__ void __launch_bounds__(BLOCK_ROWS) name(const __grid_constant__ P p)
#define KERNELS(I)                                                        \
    KERNEL(sparse_long_row_##I, RowSearch) { find_long_row<I>(p); }       \
    KERNEL(sparse_product_f32_##I, RowProduct) { multiply<f32, I>(p); }   \
    KERNEL(sparse_product_f64_##I, RowProduct) { multiply<f64, I>(p); }

KERNELS(i32)
KERNELS(i64)
