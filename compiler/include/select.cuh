// Finds elements of long lines by their rank, without sorting.
#pragma once
#include "order.cuh"

// The element that sorts first in each whole group of neighbours. The first k of a line lie in the k groups whose own
// firsts sort first.
template <class T>
INLINE void first_of_groups(const Groups& p) {
    typedef typename Order<T>::Raw Raw;
    typedef typename Order<T>::Key Key;
    constexpr int E = LEAST_GROUP, N = SCANNING_THREADS;
    __shared__ Key keys[N][E + 1];
    const Order<T> order(p.keys.is_descending);
    const Chunk chunk(p.keys, p.chunks, blockIdx.x);
    const i64 at = chunk.first + threadIdx.x;
    Key raws[E], first = order.LAST;
    load_spaced<N>(raws, line_of<Raw>(p.keys.rows, chunk.line) + at, chunk.end - at, Key());
#pragma unroll
    for (int e = 0; e < E; e++) keys[threadIdx.x / E + e * (N / E)][threadIdx.x % E] = order.key(raws[e]);
    __syncthreads();
#pragma unroll
    for (int e = 0; e < E; e++) first = min(first, keys[threadIdx.x][e]);
    const int len = 1 << p.log_group;
    for (int step = 1; step * E < len; step *= 2) first = min(first, from_warp(first, threadIdx.x ^ step));
    const i64 start = chunk.first + threadIdx.x * E;
    if ((start & (len - 1)) == 0 && start + len <= chunk.end) {
        put(line_of<Raw>(p.firsts, chunk.line) + (start >> p.log_group), order.raw(first));
    }
}

// Narrows down the keys at a pair of ranks, by SELECTED_BITS at a time. Each pass counts the next bits of the elements
// that have the bits found so far.
//
// One block can make all passes over a line. Otherwise each pass is one launch in which chunks add their counts to a
// `Selection`, which starts as zeros, and another that reads those.
template <class T>
INLINE void select_ranks(const Select& p) {
    typedef typename Order<T>::Key Key;
    constexpr int N = SCANNING_THREADS, BINS = 1 << SELECTED_BITS, BITS = Order<T>::BITS;
    __shared__ u32 counts[2][BINS], has_nan;
    __shared__ u64 sums[N / 32], found[2], below[2];
    unsigned block = blockIdx.x;
    const unsigned pair = take(p.pairs, block);
    const Chunk chunk(p.keys, p.chunks, block);
    const i64 task = i64(chunk.line) * p.pairs.value + pair;
    Selection* const all = pointer<Selection>(p.selections) + task;
    const bool is_whole = p.stage == ALL_PASSES;
    if (threadIdx.x < 2) found[threadIdx.x] = is_whole ? 0 : get(all->found + threadIdx.x);
    if (threadIdx.x < 2) below[threadIdx.x] = is_whole ? 0 : get(all->below + threadIdx.x);
    if (threadIdx.x == 0) has_nan = p.stage == READ_COUNTS && get(&all->has_nan);

    for (int known = p.known_bits; known < BITS; known += SELECTED_BITS) {
        const int shift = max(BITS - known - SELECTED_BITS, 0);
        for (int bin = threadIdx.x; bin < BINS; bin += N) counts[0][bin] = counts[1][bin] = 0;
        __syncthreads();
        const Key mask = known == 0 ? 0 : ~Key() << (BITS - known), first = found[0], second = found[1];
        const u64 ranks[2] = {p.ranks[pair][0] - below[0], p.ranks[pair][1] - below[1]};
        if (p.stage != READ_COUNTS) {
            Key greatest = 0;
            chunk.for_each_key<T>(p.keys, [&](Key key) {
                const bool is_first = (key & mask) == first;
                if (is_first | ((key & mask) == second)) atomic_add(&counts[!is_first][u32(key >> shift) % BINS], 1u);
                greatest = max(greatest, key);
            });
            if (Order<T>::is_nan(greatest)) atomic_max(&has_nan, 1u);
            __syncthreads();
        }
        if (p.stage == ADD_COUNTS) {
            for (int bin = threadIdx.x; bin < 2 * BINS; bin += N) {
                const u64 count = counts[bin / BINS][bin % BINS];
                if (count != 0) atomic_add(&all->counts[bin / BINS][bin % BINS], count);
            }
            if (threadIdx.x == 0 && has_nan) atomic_max(&all->has_nan, 1ull);
            return;
        }

#pragma unroll
        for (int side = 0; side < 2; side++) {
            const int row = side && first != second, start = threadIdx.x * (BINS / N);
            u64 own[BINS / N], total = 0;
#pragma unroll
            for (int i = 0; i < BINS / N; i++) total += own[i] = is_whole ? counts[row][start + i] : get(&all->counts[row][start + i]);
            u64 before = sum_before_thread(total, sums);
#pragma unroll
            for (int i = 0; i < BINS / N; before += own[i++]) {
                if (ranks[side] - before < own[i]) found[side] |= u64(start + i) << shift, below[side] += before;
            }
            __syncthreads();
        }
        if (p.stage == READ_COUNTS) {
            for (int bin = threadIdx.x; bin < 2 * BINS; bin += N) put(&all->counts[bin / BINS][bin % BINS], 0ull);
            if (threadIdx.x < 2) put(all->found + threadIdx.x, found[threadIdx.x]), put(all->below + threadIdx.x, below[threadIdx.x]);
            break;
        }
    }
    // The last pass leaves the elements.
    if (threadIdx.x < 2) {
        const Order<T> order(p.keys.is_descending);
        const Key key = p.spreads_nan && has_nan ? order.LAST : found[threadIdx.x];
        put(pointer<typename Order<T>::Raw>(p.selected) + 2 * task + threadIdx.x, order.raw(key));
    }
}
