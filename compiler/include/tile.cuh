// What tile kernels are made of on every GPU. A tile is an array in each thread, whose indices are all constants once
// the loops are unrolled.
#pragma once
#include "places.cuh"
#include "reducers.cuh"

// A kernel declares some values that only another layout or the producer uses.
#ifdef __CUDACC__
#pragma nv_diag_suppress 177, 550
#endif

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

namespace tile {

template <int RANK>
struct BlockIndex {
    u32 at[RANK];
};

// Numbers go down ROWS rows of the last two axes before they go across.
template <int ROWS, int RANK>
INLINE BlockIndex<RANK> index_of(u32 number, const u32 (&grid)[RANK]) {
    BlockIndex<RANK> index;
    EACH(back, RANK - 1) index.at[RANK - 1 - back] = number % grid[RANK - 1 - back], number /= grid[RANK - 1 - back];
    index.at[0] = number;
    if constexpr (ROWS > 1 && RANK > 1) {
        u32 &row = index.at[RANK - 2], &col = index.at[RANK - 1];
        const u32 top = row / ROWS * ROWS, height = min(u32(ROWS), grid[RANK - 2] - top), place = (row - top) * grid[RANK - 1] + col;
        row = top + place % height, col = place / height;
    }
    return index;
}

// The address of a tile's element, where the bits of the two offsets do not overlap and the second is a constant.
template <int ROW_BYTES>
INLINE u8* swizzled(u8* start, u32 of_thread, u32 of_register) {
    constexpr u32 PIECES = ROW_BYTES - 16;
    const u32 own = of_thread ^ (of_thread >> 3 & PIECES), pieces = (of_register ^ of_register >> 3) & PIECES;
    return start + (own ^ pieces) + (of_register & ~PIECES);
}

// These move V neighbours in memory, of which neighbour w is x[place(w)].
template <int V, class T, int E, class F>
INLINE Bits<sizeof(T) * V> gathered(const T (&x)[E], F place) {
    Vector<T, V> vector;
    EACH(w, V) vector.at[w] = x[place(w)];
    auto bits = bit_cast<Bits<sizeof(vector)>>(vector);
    if constexpr (sizeof(T) == 2 && V > 1) {
        EACH(pair, V / 2) bits.words[pair] = join_word(bit_cast<u16>(vector.at[2 * pair]), bit_cast<u16>(vector.at[2 * pair + 1]));
    }
    return bits;
}

template <int V, class T, int E, class F>
INLINE void read(T (&x)[E], const u8* address, F place) {
    const auto bits = load_bits<sizeof(T) * V>(address);
    if constexpr (sizeof(T) == 1) {
        EACH(w, V) x[place(w)] = bit_cast<T>(u8(as_one_word(bits.words[w / 4]) >> w % 4 * 8));
    } else {
        EACH(w, V) x[place(w)] = bit_cast<Vector<T, V>>(bits).at[w];
    }
}

template <int V, class T, int E, class F>
INLINE void write(const T (&x)[E], u8* address, F place) {
    store_shared_bits(address, gathered<V>(x, place));
}

// For memory that nothing writes. Neighbour w is x[place(w + shift)], unless that is outside the vector.
template <int V, class T, int E, class F>
INLINE void load(T (&x)[E], u64 address, bool is_inside, F place, int shift = 0) {
    const auto vector = bit_cast<Vector<T, V>>(look_up_bits_or_zeros<sizeof(T) * V>(address, is_inside));
    EACH(w, V) {
        if (w + shift >= 0 && w + shift < V) x[place(w + shift)] = vector.at[w];
    }
}

// For what an output holds.
template <int V, class T, int E, class F>
INLINE void load_old(T (&x)[E], u64 address, bool is_inside, F place) {
    Bits<sizeof(T) * V> bits = {};
    if (is_inside) bits = atomic_load_bits<sizeof(bits)>(address);
    EACH(w, V) x[place(w)] = bit_cast<Vector<T, V>>(bits).at[w];
}

template <int V, class T, int E, class F>
INLINE void store(const T (&x)[E], u64 address, bool is_inside, F place) {
    if (is_inside) store_bits(pointer<T>(address), gathered<V>(x, place));
}

template <class T, class I>
INLINE T pick(const u8* line, I index, int count, int stride) {
    return bit_cast<T>(load_bits<sizeof(T)>(line + place::clamped<true>({0, true}, index, count, stride).address));
}

// These two convert elements in pairs, whose registers are STEP apart.
template <int STEP, class T, int E>
INLINE void round_all(T (&halves)[E], const f32 (&wide)[E]) {
    EACH(e, E) {
        if (!(e & STEP)) split_word(round_pair<T>(wide[e], wide[e | STEP]), halves[e].bits, halves[e | STEP].bits);
    }
}

template <int STEP, int E>
INLINE void widen_all(f32 (&wide)[E], const e4m3 (&codes)[E]) {
    EACH(e, E) {
        if (e & STEP) continue;
#ifdef CONVERTS_FP8
        f16 low, high;
        split_word(halves_of_e4m3(codes[e].bits | codes[e | STEP].bits << 8), low.bits, high.bits);
#else
        const e4m3 low = codes[e], high = codes[e | STEP];
#endif
        wide[e] = widen(low), wide[e | STEP] = widen(high);
    }
}

// The four bytes from x[first] on.
template <class T, int E>
INLINE u32 word(const T (&x)[E], int first) {
    Vector<T, 4 / sizeof(T)> vector;
    EACH(w, int(4 / sizeof(T))) vector.at[w] = x[first + w];
    if constexpr (sizeof(T) == 2) return join_word(bit_cast<u16>(vector.at[0]), bit_cast<u16>(vector.at[1]));
    else return bit_cast<u32>(vector);
}

template <int BITS, class T>
INLINE i32 field(T x, int number) {
    const u32 bits = typename Traits<T>::Wrapping(x) >> number * BITS;
    return IS<T, SIGNED> ? i32(bits << (32 - BITS)) >> (32 - BITS) : bits & ((1 << BITS) - 1);
}

// The same as an f32, in two instructions. The field stays where it is, as a part of the mantissa of 2^23.
template <int BITS, class T>
INLINE f32 real_field(T x, int number) {
    const u64 word = typename Traits<T>::Wrapping(x);
    const int shift = number * BITS % 16;
    const u32 bias = IS<T, SIGNED> ? 1 << (BITS - 1) : 0, half = word >> (number * BITS - shift);
    const f32 unit = bit_cast<f32>((127 - shift) << 23), raised = bit_cast<f32>(masked_xor(half, ((1 << BITS) - 1) << shift, 0x4b000000 | bias << shift));
    return fma(raised, unit, -0x1p23f * unit - bias);
}

template <bool IS_TF32, class S, class T>
INLINE void add_product(S& sum, T a, T b) {
    if constexpr (IS_INTEGER<S>) sum = op::add(sum, S(a) * S(b));
    else if constexpr (IS_TF32) sum = fma(bit_cast<f32>(bit_cast<u32>(a) & ~0x1fff), bit_cast<f32>(bit_cast<u32>(b) & ~0x1fff), sum);
    else sum = fma(op::cast<S>(a), op::cast<S>(b), sum);
}

template <class R, class T>
INLINE T merge(R, T a, T b) {
    return R::merge(a, b);
}

INLINE f32 merge(reducer::Max<f32>, f32 a, f32 b) {
    return quick_maximum(a, b);
}

// The elements of the thread whose number differs in BIT. A block has N threads.
template <int BIT, int N, class T, int E>
INLINE void exchange(T (&other)[E], const T (&own)[E], u8* scratch) {
    if constexpr (BIT < 32) {
        EACH(e, E) other[e] = from_warp(own[e], threadIdx.x ^ BIT);
    } else {
        constexpr int AT_ONCE = E < 4 ? E : 4;
        T* const cells = reinterpret_cast<T*>(scratch);
        EACH(step, E / AT_ONCE) {
            meet<N>();
            EACH(e, AT_ONCE) cells[e * N + threadIdx.x] = own[step * AT_ONCE + e];
            meet<N>();
            EACH(e, AT_ONCE) other[step * AT_ONCE + e] = cells[e * N + (threadIdx.x ^ BIT)];
        }
    }
}

// Each total is that of COUNT registers, which are STEP apart.
template <class R, int COUNT, int STEP, class T, int E>
INLINE void merge_registers(T (&totals)[E], const T (&x)[E * COUNT]) {
    EACH(e, E) {
        T terms[COUNT];
        EACH(term, COUNT) terms[term] = x[(e / STEP * COUNT + term) * STEP + e % STEP];
        totals[e] = pairwise<COUNT>(terms, [](T a, T b) { return merge(R(), a, b); });
    }
}

// Both threads put the arguments in one order, so that they get the same bits.
template <class R, int BIT, class T>
INLINE T merge_with(T own, T other) {
    return merge(R(), threadIdx.x & BIT ? other : own, threadIdx.x & BIT ? own : other);
}

template <class R, int BIT, int N, class T, int E>
INLINE void merge_threads(T (&totals)[E], u8* scratch) {
    T other[E];
    exchange<BIT, N>(other, totals, scratch);
    EACH(e, E) totals[e] = merge_with<R, BIT>(totals[e], other[e]);
}

// One step of a scan: the upper half takes in the total of the lower, and both get the total of the two.
template <class R, int BIT, int N, class T, int E>
INLINE void scan_threads(T (&x)[E], T (&totals)[E], u8* scratch) {
    T other[E];
    exchange<BIT, N>(other, totals, scratch);
    EACH(e, E) x[e] = threadIdx.x & BIT ? merge(R(), other[e], x[e]) : x[e], totals[e] = merge_with<R, BIT>(totals[e], other[e]);
}

template <class R, int BIT, class T, int E>
INLINE void scan_registers(T (&x)[E], T (&totals)[E]) {
    EACH(e, E) {
        if (e & BIT) x[e] = merge(R(), totals[e ^ BIT], x[e]), totals[e] = totals[e ^ BIT] = merge(R(), totals[e ^ BIT], totals[e]);
    }
}

}  // namespace tile
