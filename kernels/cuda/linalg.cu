// The steps around cuSOLVER's and cuBLAS's factorisations. A template's element has PARTS numbers of the type R.
#include "linalg.cuh"

template <class R, int PARTS>
__device__ __forceinline__ Complex<R> load(const Matrices& m, i64 item, i64 row, i64 col) {
    const Pack<R, PARTS> element = at<Pack<R, PARTS>>(m, item, row, col);
    return {element.at[0], PARTS == 2 ? element.at[PARTS - 1] : R(0)};
}

template <class R, int PARTS>
__device__ __forceinline__ void store(const Matrices& m, i64 item, i64 row, i64 col, Complex<R> value) {
    Pack<R, PARTS> element;
    element.at[PARTS - 1] = value.im;
    element.at[0] = value.re;
    at<Pack<R, PARTS>>(m, item, row, col) = element;
}

template <class R>
__device__ __forceinline__ Complex<R> operator*(Complex<R> a, Complex<R> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <class R>
__device__ __forceinline__ double modulus(Complex<R> x) {
    return hypot(double(x.re), double(x.im));
}

template <class R>
__device__ __forceinline__ R warp_sum(R x) {
    for (int distance = 16; distance; distance /= 2) x += __shfl_xor_sync(WARP, x, distance);
    return x;
}

// Enters a defect in a status, unless that has one at the same place or an earlier one.
__device__ __forceinline__ void report(int& status, int code) {
    for (int expected = 0, found; (found = atomicCAS(&status, expected, code)) != expected; expected = found) {
        if (abs(found) <= abs(code)) return;
    }
}

// A magnitude is the upper word of a double's absolute value, so that integers order it and NaN is the greatest.
constexpr int INFINITE_MAGNITUDE = 0x7ff00000;

__device__ __forceinline__ int magnitude(double x) {
    return (__double2hiint(x) & 0x7fffffff) | (x != 0);
}

// Calls `visit(row, col)` for this thread's share of a matrix that `warps` warps share.
template <class Visit>
__device__ __forceinline__ void for_share(const Matrices& m, i64 warps, Visit visit) {
    const i64 stride = 32 * warps, first = thread_number() % stride;
    const i64 rows_ahead = stride % m.rows, cols_ahead = stride / m.rows;
    for (i64 row = first % m.rows, col = first / m.rows; col < m.cols;) {
        visit(row, col);
        row += rows_ahead, col += cols_ahead;
        if (row >= m.rows) row -= m.rows, ++col;
    }
}

// Raises written[0], which starts at 0, to the greatest magnitude in read[0]. A matrix has modes[0] warps. With
// modes[1], whatever is finite counts as 1.
template <class R, int PARTS>
__device__ __forceinline__ void largest(const BatchStep& p) {
    const i64 item = thread_number() / 32 / p.modes[0];
    if (item >= p.count) return;
    int most = 0;
    for_share(p.read[0], p.modes[0], [&](i64 row, i64 col) {
        const Complex<R> x = load<R, PARTS>(p.read[0], item, row, col);
        most = max(most, max(magnitude(x.re), magnitude(x.im)));
    });
    for (int distance = 16; distance; distance /= 2) most = max(most, __shfl_xor_sync(WARP, most, distance));
    if (p.modes[1] && most < INFINITE_MAGNITUDE) most = magnitude(1);
    if (threadIdx.x % 32 == 0) atomicMax(&at<int>(p.written[0], item), most);
}

// Changes written[0] below, on and above its diagonal as modes[1] to modes[3] say. A matrix has modes[0] warps. Scaling
// goes by the magnitudes in read[0], and one that is not finite replaces the status in written[1].
template <class R, int PARTS>
__device__ __forceinline__ void adjust(const BatchStep& p) {
    const i64 item = thread_number() / 32 / p.modes[0];
    if (item >= p.count) return;
    const int most = p.read[0].data ? at<int>(p.read[0], item) : 0, exponent = (most >> 20) - 1023;
    const bool is_finite = most < INFINITE_MAGNITUDE, is_replaced = most == 0 || !is_finite;
    if (p.read[0].data && !is_replaced && abs(exponent) <= 20) return;
    if (!is_finite && p.written[1].data && threadIdx.x % 32 == 0) at<int>(p.written[1], item) = -1;
    for_share(p.written[0], p.modes[0], [&](i64 row, i64 col) {
        const int change = row > col ? p.modes[1] : row == col ? p.modes[2] : p.modes[3];
        if (change == KEEP) return;
        Complex<R> x = {R(change == TO_ONE), 0};
        if (change == TO_REAL) {
            x.re = load<R, PARTS>(p.written[0], item, row, col).re;
        } else if (change == SCALE && is_replaced) {
            x.re = R(row == col);
        } else if (change == UNSCALE && is_replaced) {
            x.re = is_finite ? R(0) : R(__uint_as_float(0x7fc00000));
        } else if (change == SCALE || change == UNSCALE) {
            const int shift = change == SCALE ? -exponent : exponent;
            x = load<R, PARTS>(p.written[0], item, row, col);
            x = {R(ldexp(double(x.re), shift)), R(ldexp(double(x.im), shift))};
        }
        store<R, PARTS>(p.written[0], item, row, col, x);
    });
}

// Transposes the square written[0] in place, or with modes[0] only moves its upper triangle to the lower. A block of
// 256 threads has a tile on or below the diagonal, and its mirror image. The triangle of tiles is folded into a
// rectangle, in which each column is continued by the one that is as far from the last.
template <class R, int PARTS>
__device__ __forceinline__ void transpose(const BatchStep& p) {
    typedef Pack<R, PARTS> T;
    constexpr int TILE = TRANSPOSE_TILE, STRIDE = 256 / TILE, EACH = TILE / STRIDE;
    __shared__ T upper[TILE][TILE + 1], lower[TILE][TILE + 1];
    const Matrices& a = p.written[0];
    const unsigned tiles = (a.rows + TILE - 1) / TILE, blocks = tiles * (tiles + 1) / 2;
    const unsigned item = blockIdx.x / blocks, column = blockIdx.x % blocks / (tiles + 1);
    const unsigned place = blockIdx.x % blocks % (tiles + 1);
    const bool is_folded = column + place >= tiles;
    const int top = (is_folded ? place - 1 : column + place) * TILE;
    const int left = (is_folded ? tiles - 1 - column : column) * TILE;
    const int x = threadIdx.x % TILE, first = threadIdx.x / TILE, n = a.rows;
    const bool swaps = !p.modes[0] && top != left;
    T above[EACH] = {}, below[EACH] = {};
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        const int y = first + i * STRIDE;
        if (left + x < n && top + y < n) above[i] = at<T>(a, item, left + x, top + y);
        if (swaps && top + x < n) below[i] = at<T>(a, item, top + x, left + y);
    }
#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        upper[first + i * STRIDE][x] = above[i];
        if (swaps) lower[first + i * STRIDE][x] = below[i];
    }
    __syncthreads();
#pragma unroll
    for (int y = first, i = 0; i < EACH; ++i, y += STRIDE) {
        if (top + x < n && left + y < n) at<T>(a, item, top + x, left + y) = upper[x][y];
        if (swaps && top + y < n) at<T>(a, item, left + x, top + y) = lower[x][y];
    }
}

// Enters in the status written[0] the first element of read[0]'s diagonal that has the defect modes[0]. Each has a thread.
template <class R, int PARTS>
__device__ __forceinline__ void diagnose(const BatchStep& p) {
    const i64 len = min(p.read[0].rows, p.read[0].cols), item = thread_number() / len, place = thread_number() % len;
    if (item >= p.count) return;
    const Complex<R> x = load<R, PARTS>(p.read[0], item, place, place);
    const bool is_finite = max(magnitude(x.re), magnitude(x.im)) < INFINITE_MAGNITUDE;
    if (p.modes[0] == NOT_POSITIVE ? !(is_finite && x.re > 0) : x.re == 0 && x.im == 0) {
        report(at<int>(p.written[0], item), place + 1);
    } else if (p.modes[0] == ZERO_OR_NOT_FINITE && !is_finite) {
        report(at<int>(p.written[0], item), -(place + 1));
    }
}

// Enters in the status written[0] the first column of QR's triangle read[0] whose distance from the earlier ones, which
// is its diagonal element, is at most 32 epsilon of its length. Each column has a warp.
template <class R, int PARTS>
__device__ __forceinline__ void dependent(const BatchStep& p) {
    const i64 item = thread_number() / 32 / p.read[0].cols, col = thread_number() / 32 % p.read[0].cols;
    if (item >= p.count) return;
    const double distance = modulus(load<R, PARTS>(p.read[0], item, col, col));
    const double tolerance = 32.0 / (1ll << (sizeof(R) == 4 ? 23 : 52));
    double squares = 0;
    for (i64 row = threadIdx.x % 32; row <= col; row += 32) {
        const double ratio = modulus(load<R, PARTS>(p.read[0], item, row, col)) / distance * tolerance;
        squares += ratio * ratio;
    }
    squares = warp_sum(squares);
    if (threadIdx.x % 32) return;
    if (magnitude(distance) >= INFINITE_MAGNITUDE) report(at<int>(p.written[0], item), -(col + 1));
    if (distance == 0 || squares >= 1) report(at<int>(p.written[0], item), col + 1);
}

// The determinant of the triangle read[0] behind the row exchanges read[1]: its sign to written[1], and modes[0] times
// the logarithm of its modulus to written[0]. A matrix has a warp.
template <class R, int PARTS>
__device__ __forceinline__ void log_determinant(const BatchStep& p) {
    const i64 item = thread_number() / 32;
    if (item >= p.count) return;
    Complex<double> sign = {1, 0};
    double sum = 0, zeros = 0;
    for (i64 i = threadIdx.x % 32; i < p.read[0].rows; i += 32) {
        const Complex<R> x = load<R, PARTS>(p.read[0], item, i, i);
        const double size = modulus(x), flip = p.read[1].data && at<int>(p.read[1], item, i) != i + 1 ? -1 : 1;
        sign = sign * Complex<double>{flip * x.re / size, flip * x.im / size};
        sum += log(size);
        zeros += size == 0;
    }
    for (int distance = 16; distance; distance /= 2) {
        sign = sign * Complex<double>{__shfl_xor_sync(WARP, sign.re, distance), __shfl_xor_sync(WARP, sign.im, distance)};
    }
    sum = warp_sum(sum);
    if (warp_sum(zeros) > 0) sign = {0, 0}, sum = minus_infinity<double>();
    if (threadIdx.x % 32) return;
    at<R>(p.written[0], item) = R(p.modes[0] * sum);
    if (p.written[1].data) store<R, PARTS>(p.written[1], item, 0, 0, {R(sign.re), R(sign.im)});
}

// Copies row i of read[0], or of the identity, to row read[1][i] of written[0]; with modes[0], row read[1][i] to row
// i. With modes[1] it conjugates. Each element has a thread. The row numbers may be anything.
template <class R, int PARTS>
__device__ __forceinline__ void permute(const BatchStep& p) {
    const Matrices& to = p.written[0];
    const i64 item = thread_number() / (to.rows * to.cols), index = thread_number() % (to.rows * to.cols);
    if (item >= p.count) return;
    const bool by_columns = llabs(to.down) < llabs(to.across);
    const i64 row = by_columns ? index % to.rows : index / to.cols, col = by_columns ? index / to.rows : index % to.cols;
    const i64 other = min(i64(max(at<int>(p.read[1], item, row), 0)), to.rows - 1), source = p.modes[0] ? other : row;
    const Complex<R> x = p.read[0].data ? load<R, PARTS>(p.read[0], item, source, col) : Complex<R>{R(source == col), 0};
    store<R, PARTS>(to, item, p.modes[0] ? row : other, col, p.modes[1] ? conjugate(x) : x);
}

// Multiplies written[0] from the left by Q, or with modes[0] by its adjoint. Q is the reflections below the diagonal of
// read[0], with their factors in read[1]. Each column has a warp, in which a row always falls to the same lane.
template <class R, int PARTS>
__device__ __forceinline__ void reflect(const BatchStep& p) {
    const Matrices& c = p.written[0];
    const i64 item = thread_number() / 32 / c.cols, col = thread_number() / 32 % c.cols, steps = p.read[1].rows;
    if (item >= p.count) return;
    for (i64 step = 0; step < steps; ++step) {
        const i64 k = p.modes[0] ? step : steps - 1 - step, first = k + ((threadIdx.x - k) & 31);
        const auto v = [&](i64 row) { return row == k ? Complex<R>{1, 0} : load<R, PARTS>(p.read[0], item, row, k); };
        Complex<R> dot = {0, 0};
        for (i64 row = first; row < c.rows; row += 32) {
            const Complex<R> term = conjugate(v(row)) * load<R, PARTS>(c, item, row, col);
            dot = {dot.re + term.re, dot.im + term.im};
        }
        dot = {warp_sum(dot.re), PARTS == 2 ? warp_sum(dot.im) : R(0)};
        const Complex<R> tau = load<R, PARTS>(p.read[1], item, k, 0), weight = (p.modes[0] ? conjugate(tau) : tau) * dot;
        for (i64 row = first; row < c.rows; row += 32) {
            const Complex<R> old = load<R, PARTS>(c, item, row, col), change = v(row) * weight;
            store<R, PARTS>(c, item, row, col, {old.re - change.re, old.im - change.im});
        }
    }
}

// Where each row ends, from 0, after the exchanges in read[0], which count from 1. Each row has a thread that follows it.
extern "C" __global__ void linalg_destinations(BatchStep p) {
    const i64 rows = p.written[0].rows, item = thread_number() / rows, row = thread_number() % rows;
    if (item >= p.count) return;
    const int* const exchanges = &at<int>(p.read[0], item);
    const int steps = p.read[0].rows;
    int place = row;
#pragma unroll 16
    for (int k = 0; k < steps; ++k) {
        const int other = min(max(exchanges[k], 1), int(rows)) - 1;
        place = place == k ? other : place == other ? k : place;
    }
    at<int>(p.written[0], item, row) = place;
}

// Raises the one number of written[0] to how far from the end the first status of read[0] is that is not 0.
extern "C" __global__ void linalg_first_failure(BatchStep p) {
    const i64 item = thread_number();
    if (item < p.count && at<int>(p.read[0], item)) atomicMax(&at<u64>(p.written[0], 0), u64(p.count - item));
}

#define KERNELS(name)                                                                     \
    extern "C" __global__ void linalg_##name##_f32(BatchStep p) { name<float, 1>(p); }  \
    extern "C" __global__ void linalg_##name##_f64(BatchStep p) { name<double, 1>(p); } \
    extern "C" __global__ void linalg_##name##_c32(BatchStep p) { name<float, 2>(p); }  \
    extern "C" __global__ void linalg_##name##_c64(BatchStep p) { name<double, 2>(p); }

KERNELS(largest)
KERNELS(adjust)
KERNELS(transpose)
KERNELS(diagnose)
KERNELS(dependent)
KERNELS(log_determinant)
KERNELS(permute)
KERNELS(reflect)
