// Sorts lines that a block can hold, and keeps the first few of each, or all.
//
// An entry is a key with its index, so no two are equal and the sort is stable. Each thread sorts E entries in its
// registers. Then runs are merged in pairs through shared memory, where an odd E spreads the threads over the banks.
#pragma once
#include "order.cuh"

// For keys and indices of up to 32 bits.
struct NarrowEntry {
    u64 bits;

    static INLINE NarrowEntry of(u64 key, u64 index) { return {key << 32 | u32(index)}; }
    INLINE u64 key() const { return bits >> 32; }
    INLINE u64 index() const { return u32(bits); }
    INLINE bool operator<(NarrowEntry other) const { return bits < other.bits; }
};

struct alignas(16) WideEntry {
    u64 high, low;

    static INLINE WideEntry of(u64 key, u64 index) { return {key, index}; }
    INLINE u64 key() const { return high; }
    INLINE u64 index() const { return low; }
    INLINE bool operator<(WideEntry other) const { return (high < other.high) | ((high == other.high) & (low < other.low)); }
};

// Batcher's odd-even network, from the step that compares entries GAP apart in a merge of runs of RUN.
template <int RUN, int GAP, class Entry, int E>
INLINE void sort_in_registers(Entry (&x)[E]) {
    if constexpr (RUN < E) {
#pragma unroll
        for (int i = GAP % RUN; i + GAP < E; i++) {
            if ((i - GAP % RUN) % (2 * GAP) < GAP && i / (2 * RUN) == (i + GAP) / (2 * RUN)) {
                const Entry a = x[i], b = x[i + GAP];
                x[i] = b < a ? b : a, x[i + GAP] = b < a ? a : b;
            }
        }
        sort_in_registers<GAP == 1 ? 2 * RUN : RUN, GAP == 1 ? 2 * RUN : GAP / 2>(x);
    }
}

// What pads a line to whole threads sorts after all its elements, and what ends a run sorts after that.
template <class Entry>
INLINE Entry padding(bool ends_run = false) {
    return Entry::of(~0ull, ends_run ? ~0ull : ~1ull);
}

// Takes the E entries that follow the first `skipped` in the merge of two runs, which have that many.
template <class Entry, int E>
INLINE void merge_runs(Entry (&x)[E], const Entry* entries, int a, int a_len, int b, int b_len, int skipped) {
    int low = max(0, skipped - b_len), high = min(skipped, a_len);
    while (low < high) {
        const int middle = (low + high) >> 1;
        if (entries[a + middle] < entries[b + skipped - 1 - middle]) low = middle + 1;
        else high = middle;
    }
    // One run has its next entry in `held`, and the other's is read.
    int held_at = (a + low) * sizeof(Entry), read_at = (b + skipped - low) * sizeof(Entry);
    const auto read = [&](int at) { return *reinterpret_cast<const Entry*>(reinterpret_cast<const char*>(entries) + at); };
    Entry held = read(held_at);
#pragma unroll
    for (int e = 0; e < E; e++) {
        const Entry other = read(read_at);
        const bool takes_held = held < other;
        const int taken_at = takes_held ? held_at : read_at;
        x[e] = takes_held ? held : other, held = takes_held ? other : held;
        held_at = takes_held ? read_at : held_at, read_at = taken_at + sizeof(Entry);
    }
}

template <class Entry>
INLINE int rank_among(Entry own, const Entry* entries, int count) {
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < count; other++) rank += entries[other] < own;
    return rank;
}

// A short cut for a block that has one line, of which `busy` threads have entries and few are `kept`. The firsts of
// that many teams of threads give a bound, and mostly few entries are within it. If so, it sorts those into `entries`.
template <class Entry, int E>
INLINE bool sort_within_bound(const Entry (&x)[E], Entry* entries, int busy, int kept) {
    constexpr int MOST_TEAMS = 128, MOST_WITHIN = 256;
    __shared__ u32 count;
    const int thread = threadIdx.x, log_team = busy > 2 * MOST_TEAMS ? 2 : busy > MOST_TEAMS, teams = busy >> log_team;
    if (kept > teams) return false;
    Entry *const within = entries + MOST_WITHIN, *const firsts = within + MOST_WITHIN, &bound = firsts[MOST_TEAMS];
    Entry first = x[0];
#pragma unroll
    for (int e = 1; e < E; e++) first = x[e] < first ? x[e] : first;
    for (int step = 1; step < 1 << log_team; step *= 2) {
        const Entry other = from_warp(first, thread ^ step);
        first = other < first ? other : first;
    }
    if (thread < teams << log_team && thread % (1 << log_team) == 0) firsts[thread >> log_team] = first;
    if (thread == 0) count = 0;
    __syncthreads();
    if (thread < teams && rank_among(firsts[thread], firsts, teams) == kept - 1) bound = firsts[thread];
    __syncthreads();
    const Entry last = bound;
#pragma unroll
    for (int e = 0; e < E; e++) {
        const u32 place = last < x[e] ? MOST_WITHIN : atomic_add(&count, 1u);
        if (place < MOST_WITHIN) within[place] = x[e];
    }
    __syncthreads();
    if (count > MOST_WITHIN) return false;
    if (thread < count) entries[rank_among(within[thread], within, count)] = within[thread];
    __syncthreads();
    return true;
}

// Sorts the first `kept` entries of a line into `entries`, which have room for E + 1 for each of its `lanes`. Of those,
// `busy` have entries.
template <class Entry, int E>
INLINE void sort_by_merging(Entry (&x)[E], Entry* entries, int lanes, int busy, int kept) {
    const int lane = threadIdx.x & (lanes - 1), useful = (kept + E - 1) / E;
    sort_in_registers<1, 1>(x);
    for (int log_run = 0;; log_run++) {
        // All lengths are in threads. Only the `useful` start of a run can be among the line's first entries.
        const int run = 1 << log_run, longest = min(run, useful), own = lane & (run - 1);
        if (lane < busy && own < longest) {
            Entry* const start = entries + lane * E + (lane >> log_run);
#pragma unroll
            for (int e = 0; e < E; e++) start[e] = x[e];
            if (lane + 1 == busy || own + 1 == longest) start[E] = padding<Entry>(true);
        }
        // A line within one warp shares nothing with the others.
        lanes <= 32 ? __syncwarp() : __syncthreads();
        if (run >= busy) return;
        const int a = lane & -2 * run, b = a + run;
        if (b < busy && lane < busy && lane - a < useful) {
            merge_runs(x, entries, a * E + (a >> log_run), longest * E, b * E + (b >> log_run), min(longest, busy - b) * E, (lane - a) * E);
        }
        lanes <= 32 ? __syncwarp() : __syncthreads();
    }
}

template <class P>
INLINE void carry(const MergeSort& p, i64 line, int place, u64 index) {
    put(line_of<P>(p.sorted_payloads, line) + place, p.payloads.start ? get(line_of<P>(p.payloads, line) + index) : P(index));
}

// A block has N threads, of which each line gets a power of two.
template <class T, class Entry, int N, int E>
INLINE void merge_sort(const MergeSort& p) {
    typedef typename Order<T>::Raw Raw;
    __shared__ Entry all[N * (E + 1)];
    static_assert(N >= 256 && N <= 512, "the short cut needs that");
    const Order<T> order(p.keys.is_descending);
    const int lanes = 1 << p.log_lanes, lane = threadIdx.x & (lanes - 1);
    const i64 line = i64(blockIdx.x) * (N >> p.log_lanes) + (threadIdx.x >> p.log_lanes);
    const Raw* const elements = line_of<Raw>(p.keys.rows, line);
    Entry* const entries = all + (threadIdx.x - lane) * (E + 1);
    const int busy = (p.candidates + E - 1) / E;

    Entry x[E];
#pragma unroll
    for (int e = 0; e < E; e++) x[e] = padding<Entry>();
    if (lane < busy && line < p.keys.lines) {
        u64 indices[E];
        Raw raws[E];
#pragma unroll
        for (int e = 0; e < E; e++) {
            const int at = min(lane + e * busy, p.candidates - 1), group = at >> p.log_group;
            // What follows the last whole group is always a candidate.
            if (p.groups.start == 0) indices[e] = at;
            else if (group == p.kept) indices[e] = p.keys.len - (p.candidates - at);
            else indices[e] = (get(line_of<u64>(p.groups, line) + group) << p.log_group) + (at - (group << p.log_group));
        }
#pragma unroll
        for (int e = 0; e < E; e++) raws[e] = get(elements + indices[e]);
#pragma unroll
        for (int e = 0; e < E; e++) {
            if (lane + e * busy < p.candidates) x[e] = Entry::of(order.key(raws[e]), indices[e]);
        }
    }
    if (lanes < N || !sort_within_bound(x, entries, busy, p.kept)) sort_by_merging(x, entries, lanes, busy, p.kept);
    if (line >= p.keys.lines) return;

#pragma unroll 4
    for (int place = lane; place < p.kept; place += lanes) {
        const Entry entry = entries[place];
        if (p.sorted_keys.start != 0) {
            const Raw raw = order.is_exact(entry.key()) ? order.raw(entry.key()) : get(elements + entry.index());
            put(line_of<Raw>(p.sorted_keys, line) + place, raw);
        }
        if (p.payload_bytes == 8) carry<u64>(p, line, place, entry.index());
        else if (p.payload_bytes == 4) carry<u32>(p, line, place, entry.index());
        else if (p.payload_bytes == 2) carry<u16>(p, line, place, entry.index());
        else if (p.payload_bytes == 1) carry<u8>(p, line, place, entry.index());
    }
}
