// The skeleton of the kernels that work on lines, built-in or fused. A line is the run of elements along one axis.
//
// The bits of a thread's number are three fields. From the lowest, they give its place on the `inner` axis, its lane
// on the line, and its place on the `outer` axis. The host sizes the fields so that neighbouring threads read
// neighbouring memory, whichever way the lines run and however short they are. The block's number gives the other axes.
//
// A thread keeps E elements in registers, so a block covers a chunk of E * lanes of each of its lines. A longer line
// leaves one partial result for each chunk, and those are the line of the next launch. Every step of that combines
// pairs in a fixed order: there are no atomics, and n elements pass through ceil(log2(n)) roundings.
#pragma once
#include "grid.cuh"
#include "lines_parameters.cuh"

// Which lanes alternate, a vector at a time: all of a line's, those of one warp, or none. The next lanes go on where
// those end.
enum Alternation { BY_LINES, BY_WARPS, BY_THREADS };

// One thread's share of a line: E elements in vectors of V.
template <int E, int V, Alternation ALTERNATION = BY_LINES>
struct Share {
    template <class T>
    using Elements = Held<T, E, V>;

    const Lines& p;
    unsigned rest;
    i64 inner, outer, chunk;
    i64 first;  // The index on the line of its first element.
    int lane, log_turns;
    bool has_line;
    int left;  // How far the line goes on from there, as far as the thread's elements reach.

    // With `is_full`, the host has seen that every thread has all its elements.
    __device__ __forceinline__ Share(const Lines& lines, unsigned block, bool is_full = false) : p(lines), rest(block) {
        const int log_rest = p.log_inner + p.log_lanes;
        inner = (i64(take(p.inner_tiles, rest)) << p.log_inner) + (threadIdx.x & ((1 << p.log_inner) - 1));
        chunk = take(p.chunks, rest);
        outer = i64(take(p.outer_tiles, rest)) * (blockDim.x >> log_rest) + (threadIdx.x >> log_rest);
        lane = (threadIdx.x >> p.log_inner) & ((1 << p.log_lanes) - 1);
        log_turns = ALTERNATION == BY_WARPS ? min(p.log_lanes, max(5 - p.log_inner, 0)) : ALTERNATION == BY_LINES ? p.log_lanes : 0;
        const int turn = ALTERNATION == BY_LINES ? lane : lane & ((1 << log_turns) - 1);
        first = (chunk * E << p.log_lanes) + (lane - turn) * E + turn * V;
        has_line = is_full || (inner < p.inner && outer < p.outer);
        left = is_full ? E << log_turns : has_line ? int(min(p.along - first, i64(E << log_turns))) : 0;
    }

    // How far element e is from the first.
    __device__ __forceinline__ int distance(int e) const { return (e / V * V << log_turns) + e % V; }

    __device__ __forceinline__ bool has(int e) const { return distance(e / V * V) < left; }

    // Whether it writes the chunk's result.
    __device__ __forceinline__ bool leads() const { return lane == 0 && has_line; }

    // Where the line starts, from the operand's place on the other axes.
    __device__ __forceinline__ i64 line(const LineOperand& x) const { return inner * x.inner + outer * x.outer; }

    // Issues all loads before it uses any. Places beyond the line keep what they hold.
    template <class T>
    __device__ __forceinline__ void load(Elements<T>& x, const T* line, i64 stride) const {
        const T* source = line + first * stride;
        const i64 step = stride * (V << log_turns);
#pragma unroll
        for (int u = 0; u < E / V; u++, source += step) {
            if (has(u * V)) x.vectors[u] = load_bits<sizeof(T) * V>(source);
        }
    }

    template <class T>
    __device__ __forceinline__ void store(const Elements<T>& x, T* line, i64 stride) const {
        T* target = line + first * stride;
        const i64 step = stride * (V << log_turns);
#pragma unroll
        for (int u = 0; u < E / V; u++, target += step) {
            if (has(u * V)) store_bits(target, x.vectors[u]);
        }
    }

    template <bool ALIGNED>
    __device__ __forceinline__ void count(i64 (&x)[E], i64 line, i64 stride) const {
#pragma unroll
        for (int u = 0; u < E / V; u++) count_from<V, ALIGNED>(x, u, line + (first + distance(u * V)) * stride, stride);
    }
};

// How often the loops over a line's lanes are unrolled. A kernel that knows their number defines it as 5.
#ifndef UNROLLED_ROUNDS
#define UNROLLED_ROUNDS 1
#endif
constexpr int ROUNDS = UNROLLED_ROUNDS;

template <int N, class R, class F>
__device__ __forceinline__ R pairwise(const R* x, F f) {
    if constexpr (N == 1) {
        return x[0];
    } else {
        return f(pairwise<N / 2>(x, f), pairwise<N - N / 2>(x + N / 2, f));
    }
}

// Any value, in whole registers.
template <class R>
struct Words {
    static constexpr int COUNT = (sizeof(R) + 3) / 4;
    u32 at[COUNT] = {};

    __device__ __forceinline__ Words() {}
    __device__ __forceinline__ Words(R x) { memcpy(at, &x, sizeof(R)); }

    __device__ __forceinline__ R value() const {
        R x;
        memcpy(&x, at, sizeof(R));
        return x;
    }
};

// The x of another thread of the warp, all of whose threads call it.
template <class R>
__device__ __forceinline__ R from_warp(R x, unsigned thread) {
    Words<R> words(x);
#pragma unroll
    for (int w = 0; w < words.COUNT; w++) words.at[w] = __shfl_sync(~0u, words.at[w], thread & 31);
    return words.value();
}

template <int ROWS>
__device__ __forceinline__ auto& shared_exchange() {
    __shared__ u32 cells[ROWS][MAX_THREADS];
    return cells;
}

// The x of any other thread. Every thread of the block calls it.
template <class R>
__device__ __forceinline__ R from_block(R x, unsigned thread) {
    constexpr int ROWS = sizeof(R) <= 4 ? 1 : 2;
    auto& cells = shared_exchange<ROWS>();
    Words<R> words(x);
#pragma unroll
    for (int w = 0; w < words.COUNT; w += ROWS) {
#pragma unroll
        for (int r = 0; r < ROWS && w + r < words.COUNT; r++) cells[r][threadIdx.x] = words.at[w + r];
        __syncthreads();
#pragma unroll
        for (int r = 0; r < ROWS && w + r < words.COUNT; r++) words.at[w + r] = cells[r][thread];
        __syncthreads();
    }
    return words.value();
}

// Combines one value from each lane of a line, and gives the result to all. Every thread of the block calls it.
// If it is to be ALIKE in all, f gets the earlier lanes as its first argument. Otherwise f must be commutative.
template <bool ALIKE = false, class R, class F>
__device__ __forceinline__ R combine(const Lines& p, R x, F f) {
    const auto join = [&](R other, unsigned bit) {
        const bool is_second = ALIKE && threadIdx.x & bit;
        x = f(is_second ? other : x, is_second ? x : other);
    };
    const int log_end = p.log_inner + p.log_lanes;
    int log = p.log_inner;
#pragma unroll ROUNDS
    for (; log < min(log_end, 5); log++) join(from_warp(x, threadIdx.x ^ 1 << log), 1 << log);
    if (p.log_inner == 0 && log_end > 5) {
        // Each warp fetches the results of all the line's warps, and goes on by itself.
        const unsigned warp = threadIdx.x & ((1 << (log_end - 5)) - 1);
        x = from_block(x, (threadIdx.x >> log_end << log_end) + 33 * warp);
#pragma unroll ROUNDS
        for (log = 0; log < log_end - 5; log++) join(from_warp(x, threadIdx.x ^ 1 << log), 1 << log);
        return x;
    }
#pragma unroll ROUNDS
    for (; log < log_end; log++) join(from_block(x, threadIdx.x ^ 1 << log), 1 << log);
    return x;
}
