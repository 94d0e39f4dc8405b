// Running totals over the threads of a warp or a block.
#pragma once
#include "expr.cuh"
#include "lines.cuh"

// Inclusive. All threads of the warp call it.
template <class W>
INLINE W sum_through_lane(W x) {
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
        const W earlier = from_warp(x, threadIdx.x - step);
        if (threadIdx.x % 32 >= step) x += earlier;
    }
    return x;
}

// The sum over the earlier threads, of which only the first WARPS warps count. All threads of the block call it, and
// pass another barrier before they do so again.
template <int WARPS, class W>
INLINE W sum_before_thread(W x, W (&sums)[WARPS]) {
    const int warp = threadIdx.x / 32;
    W before = 0;
    if (warp < WARPS) {
        before = sum_through_lane(x);
        if (threadIdx.x % 32 == 31) sums[warp] = before;
    }
    __syncthreads();
#pragma unroll
    for (int w = 0; w < WARPS - 1; w++) before += w < warp ? sums[w] : 0;
    return before - x;
}

INLINE u32 earlier_lanes() {
    return (1u << threadIdx.x % 32) - 1;
}
