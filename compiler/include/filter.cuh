// The skeleton of a filter, which keeps some elements in their row-major order, in one pass over the memory.
//
// A block takes tile after tile from a counter. It posts how many elements of a tile it keeps, and packs them in shared
// memory. Only when it has posted the count of its next tile does it add up those of all earlier ones, and write the
// elements. By then the counts are mostly there, and no block waits while another needs its count.
#pragma once
#include "map_parameters.cuh"
#include "warps.cuh"

// Where the element at a row-major position is. The axes are given from the fastest, whose size comes first.
template <int RANK>
INLINE i64 offset_of(u64 position, const u64 (&sizes)[RANK], const i64 (&strides)[RANK]) {
    i64 offset = 0;
#pragma unroll
    for (int axis = 0; axis + 1 < RANK; position /= sizes[axis++]) offset += i64(position % sizes[axis]) * strides[axis];
    return offset + i64(position) * strides[RANK - 1];
}

// One thread's share of a tile: E elements, a warp apart.
template <int E>
struct Stripe {
    template <class T>
    using Elements = Held<T, E, 1>;

    i64 first;
    int left;

    INLINE Stripe(i64 len, unsigned tile)
        : first(i64(tile) * (E * THREADS) + threadIdx.x / 32 * (32 * E) + threadIdx.x % 32),
          left(int(min(len - first, i64(32 * E)))) {}

    INLINE bool has(int e) const { return 32 * e < left; }

    template <class T, class F>
    INLINE void load(Elements<T>& x, const T* start, F offset) const {
#pragma unroll
        for (int e = 0; e < E; e++) {
            if (has(e)) x.vectors[e] = load_bits<sizeof(T)>(start + offset(first + 32 * e));
        }
    }

    template <class F>
    INLINE void count(i64 (&x)[E], F offset) const {
#pragma unroll
        for (int e = 0; e < E; e++) x[e] = has(e) ? offset(first + 32 * e) : 0;
    }
};

// A block's way through its tiles.
template <int E>
struct Compactor {
    static constexpr int WARPS = THREADS / 32;
    // A tile's cell is 0, and then has its OWN count, and then the INCLUSIVE total.
    static constexpr u64 OWN = 1ull << 62, INCLUSIVE = 1ull << 63;
    static constexpr unsigned NONE = ~0u;

    u32* counter;
    u64* cells;
    unsigned tiles, tile;
    // The tile whose elements are in shared memory, and their number.
    unsigned packed = NONE, packed_len = 0;

    static INLINE unsigned& ticket() {
        __shared__ unsigned cell;
        return cell;
    }

    INLINE Compactor(u32* counter, u64* cells, unsigned tiles) : counter(counter), cells(cells), tiles(tiles) {
        if (threadIdx.x == 0) ticket() = atomic_add(counter, 1u);
        __syncthreads();
        tile = ticket();
    }

    // How many elements are kept before the packed tile. Each thread asks for one tile at a time.
    INLINE u64 look_back() const {
        __shared__ u64 windows[WARPS];
        u64 before = 0;
        for (i64 end = packed; end > 0 && !(before & INCLUSIVE); end -= THREADS) {
            const u64 cell = threadIdx.x < end ? await(cells + (end - 1 - threadIdx.x)) & ~OWN : 0;
            const bool is_needed = (__ballot_sync(~0u, cell >> 63) & earlier_lanes()) == 0;
            const u64 sum = sum_through_lane(is_needed ? cell : 0);
            if (end != packed) __syncthreads();
            if (threadIdx.x % 32 == 31) windows[threadIdx.x / 32] = sum;
            __syncthreads();
#pragma unroll
            for (int warp = 0; warp < WARPS; warp++) before += before & INCLUSIVE ? 0 : windows[warp];
        }
        return before & ~INCLUSIVE;
    }

    // Has write(start, len) move the packed elements to their places, and finish(count) take the number of all. Then
    // has pack(e, at) take each of the thread's elements whose bit is `kept`. It returns false after the last tile.
    template <class W, class F, class P>
    INLINE bool step(u32 kept, W write, F finish, P pack) {
        __shared__ u32 counts[WARPS];
        const u32 of_warp = sum_through_lane(u32(__popc(kept)));
        if (threadIdx.x % 32 == 31) counts[threadIdx.x / 32] = of_warp;
        __syncthreads();
        u32 total = 0, at = 0, next = 0;
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++) at += warp < threadIdx.x / 32 ? counts[warp] : 0, total += counts[warp];
        if (threadIdx.x == 0 && tile < tiles) post(cells + tile, OWN | total);

        const u64 start = packed == NONE ? 0 : look_back();
        if (threadIdx.x == 0) {
            if (packed != NONE) post(cells + packed, INCLUSIVE | (start + packed_len));
            if (packed == tiles - 1) finish(start + packed_len);
            next = atomic_add(counter, 1u);
        }
        write(i64(start), packed_len);
        if (tile >= tiles) return false;
        if (threadIdx.x == 0) ticket() = next;
        __syncthreads();
#pragma unroll
        for (int e = 0; e < E; e++) {
            const u32 lanes = __ballot_sync(~0u, kept >> e & 1);
            if (kept >> e & 1) pack(e, at + __popc(lanes & earlier_lanes()));
            at += __popc(lanes);
        }
        packed = tile, packed_len = total, tile = ticket();
        return true;
    }
};

// Writes packed elements to a vector from `start` on, as far as it goes.
template <class T>
INLINE void write_packed(T* vector, i64 room, i64 stride, i64 start, u32 len, const T* packed) {
    const int end = int(max(min(room - start, i64(len)), 0ll));
    // Each warp writes 32 elements from a multiple of 32 on.
    const int first = int(threadIdx.x) - int(start % 32);
#pragma unroll 4
    for (int at = first < 0 ? first + THREADS : first; at < end; at += THREADS) put(vector + (start + at) * stride, packed[at]);
}
