// One pass of a stable sort of long lines, by a digit of eight bits.
//
// Each chunk of a line counts its digits. A scan of those counts, by digit and then by chunk, tells each chunk where its
// elements go, so no block waits for another. Neighbouring chunks run at the same time, and so complete each other's
// cache lines. W is a type that can count a line's elements.
#pragma once
#include "order.cuh"

INLINE u32 byte_of(u32 word, int byte) {
    return __byte_perm(word, 0, 0x4440 + byte);
}

INLINE u32 byte_of(u64 word, int byte) {
    return __byte_perm(word, word >> 32, byte) % DIGITS;
}

// Keeps the compiler from adding the line's offset again for each element.
template <class T>
INLINE T* start_of_line(const Rows& rows, i64 line) {
    u64 address = rows.start + line * rows.stride * sizeof(T);
    forget(address);
    return pointer<T>(address);
}

template <class T, class W>
INLINE void count_digits(const RadixPass& p) {
    static_assert(SCANNING_THREADS == DIGITS, "a thread has one digit");
    __shared__ u32 counts[DIGITS];
    const Chunk chunk(p.keys, p.chunks, blockIdx.x);
    counts[threadIdx.x] = 0;
    __syncthreads();
    chunk.for_each_key<T>(p.keys, [&](typename Order<T>::Key key) { atomic_add(&counts[byte_of(key, p.byte)], 1u); });
    __syncthreads();
    put(line_of<W>(p.counts, chunk.line) + i64(threadIdx.x) * p.chunks.count.value + chunk.number, W(counts[threadIdx.x]));
}

// The lanes of the warp that have the same digit.
INLINE u32 lanes_with(u32 digit) {
    u32 same = ~0u;
#pragma unroll
    for (u32 bit = 1; bit < DIGITS; bit *= 2) same &= lanes_that_agree(digit & bit);
    return same;
}

// A block of N threads sorts its chunk of N * E elements in shared memory, so that those with one digit leave side by
// side. If it is CARRYING payloads, each comes as a P and leaves as a Q.
template <class T, class W, bool CARRYING, class P, class Q, int N, int E>
INLINE void move_by_digit(const RadixPass& p) {
    typedef typename Order<T>::Raw Raw;
    typedef typename Order<T>::Key Key;
    constexpr int WARPS = N / 32, LEN = N * E;
    // The host knows its size.
    struct Shared {
        // How far the line's place of an element with this digit is from its place in the chunk.
        W shifts[DIGITS];
        // For each warp and digit, a count, and then the chunk's place for the next such element.
        u32 places[WARPS][DIGITS];
        u32 sums[DIGITS / 32];
        Raw keys[LEN];
        P payloads[LEN];
    };
    Shared& shared = *dynamic_shared<Shared>();

    const Order<T> order(p.keys.is_descending);
    // An integer's digit is taken from its own bits, and a thread has the one that sorts at its number.
    const auto digit_of = [&](Key raw) { return byte_of(IS_INTEGER<T> ? raw : order.key(raw), p.byte); };
    const u32 own_digit = threadIdx.x ^ (IS_INTEGER<T> ? byte_of(order.flip, p.byte) : 0);
    const Chunk chunk(p.keys, p.chunks, blockIdx.x);
    const int thread = threadIdx.x, lane = thread % 32, own = thread / 32 * 32 * E + lane;
    u32 (&places)[DIGITS] = shared.places[thread / 32];
    const i64 cell = i64(thread) * p.chunks.count.value + chunk.number;
    const W first = thread < DIGITS && cell > 0 ? get(line_of<W>(p.counts, chunk.line) + cell - 1) : 0;

    Key raws[E];
    P payloads[E];
    const i64 at = chunk.first + own;
    // What pads the last chunk has the last digit, and so stays at its end.
    load_spaced<32>(raws, line_of<Raw>(p.keys.rows, chunk.line) + at, chunk.end - at, Key(order.raw(order.LAST)));
#pragma unroll
    for (int digit = 0; digit < DIGITS; digit += 32) places[digit + lane] = 0;
    __syncwarp();
#pragma unroll
    for (int e = 0; e < E; e++) atomic_add(&places[digit_of(raws[e])], 1u);
    if (CARRYING && p.payloads.start != 0) {
        load_spaced<32>(payloads, line_of<P>(p.payloads, chunk.line) + at, chunk.end - at, P());
    } else if (CARRYING) {
#pragma unroll
        for (int e = 0; e < E; e++) payloads[e] = at + 32 * e;
    }
    __syncthreads();

    u32 count = 0;
    if (thread < DIGITS) {
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++) count += shared.places[warp][own_digit];
    }
    u32 place = sum_before_thread(count, shared.sums);
    if (thread < DIGITS) {
        shared.shifts[own_digit] = first - place;
#pragma unroll
        for (int warp = 0; warp < WARPS; warp++) {
            const u32 of_warp = shared.places[warp][own_digit];
            shared.places[warp][own_digit] = place, place += of_warp;
        }
    }
    __syncthreads();

#pragma unroll
    for (int e = 0; e < E; e++) {
        // To compute the digit again costs less than to keep it.
        forget(raws[e]);
        const u32 digit = digit_of(raws[e]), same = lanes_with(digit);
        const u32 place = places[digit] + __popc(same & earlier_lanes());
        __syncwarp();
        if (same >> lane == 1) places[digit] = place + 1;
        __syncwarp();
        shared.keys[place] = raws[e];
        if (CARRYING) shared.payloads[place] = payloads[e];
    }
    __syncthreads();

    Raw* const keys_out = start_of_line<Raw>(p.sorted_keys, chunk.line);
    Q* const payloads_out = start_of_line<Q>(p.sorted_payloads, chunk.line);
    const auto store = [&](int at) {
        const Raw raw = shared.keys[at];
        const W place = shared.shifts[digit_of(raw)] + at;
        // Another thread's graph may have changed the keys since they were counted.
        if (place >= W(p.keys.len)) return;
        if (!CARRYING || p.sorted_keys.start != 0) put(keys_out + place, raw);
        if (CARRYING) put(payloads_out + place, Q(shared.payloads[at]));
    };
    if (chunk.first + LEN == chunk.end) {
#pragma unroll
        for (int e = 0; e < E; e++) store(thread + e * N);
    } else {
#pragma unroll 1
        for (int at = thread; at < chunk.end - chunk.first; at += N) store(at);
    }
}
