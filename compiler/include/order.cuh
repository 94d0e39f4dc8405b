// The order of a sort, as that of unsigned keys. Both zeros have one key, and every NaN has the last in either direction.
#pragma once
#include "sort_parameters.cuh"
#include "warps.cuh"

template <int BYTES> struct UnsignedOf;
template <> struct UnsignedOf<1> { typedef u8 Raw; typedef u32 Key; };
template <> struct UnsignedOf<2> { typedef u16 Raw; typedef u32 Key; };
template <> struct UnsignedOf<4> { typedef u32 Raw; typedef u32 Key; };
template <> struct UnsignedOf<8> { typedef u64 Raw; typedef u64 Key; };

// The bits of the greatest float that is not NaN.
template <class T> constexpr u64 GREATEST_CODE = 0;
template <> constexpr u64 GREATEST_CODE<e4m3> = 0x7e;
template <> constexpr u64 GREATEST_CODE<e5m2> = 0x7c;
template <> constexpr u64 GREATEST_CODE<f16> = 0x7c00;
template <> constexpr u64 GREATEST_CODE<bf16> = 0x7f80;
template <> constexpr u64 GREATEST_CODE<f64> = 0x7ff0000000000000;

// Elements move as `Raw` bits.
template <class T>
struct Order {
    typedef typename UnsignedOf<sizeof(T)>::Raw Raw;
    typedef typename UnsignedOf<sizeof(T)>::Key Key;
    static constexpr int BITS = 8 * sizeof(T);
    static constexpr Key SIGN = Key(1) << (BITS - 1), LAST = SIGN - 1 + SIGN;

    Key flip;

    INLINE Order(bool is_descending)
        : flip(IS_INTEGER<T> ? (IS<T, SIGNED> ? SIGN : 0) ^ (is_descending ? LAST : 0) : is_descending ? SIGN : 0) {}

    INLINE Key key(Key raw) const {
        if constexpr (IS_INTEGER<T>) {
            return raw ^ flip;
        } else if constexpr (sizeof(T) == 4) {
            const u32 bits = canonical_product(bit_cast<f32>(raw), flip ? -1.0f : 1.0f);
            return bits ^ (i32(bits) >> 31 | SIGN);
        } else {
            const Key size = raw & (SIGN - 1);
            return size > Key(GREATEST_CODE<T>) ? LAST : (raw ^ flip) & SIGN && size > 0 ? SIGN - 1 - size : SIGN + size;
        }
    }

    // An element that has this key.
    INLINE Raw raw(Key key) const {
        if constexpr (IS_INTEGER<T>) return key ^ flip;
        return key == SIGN ? 0 : key == LAST ? SIGN - 1 : key ^ (key > SIGN ? SIGN : LAST) ^ flip;
    }

    static INLINE bool is_nan(Key key) { return !IS_INTEGER<T> && key == LAST; }

    // Whether only one pattern of bits has this key.
    static INLINE bool is_exact(Key key) { return IS_INTEGER<T> || (key != SIGN && key != LAST); }
};

template <class T>
INLINE T* line_of(const Rows& rows, i64 line) {
    return pointer<T>(rows.start) + line * rows.stride;
}

// Loads elements that are STEP apart, of which those from `left` on are missing.
template <int STEP, class Raw, class Key, int E>
INLINE void load_spaced(Key (&x)[E], const Raw* first, i64 left, Key missing) {
    if (left > (E - 1) * STEP) {
#pragma unroll
        for (int e = 0; e < E; e++) x[e] = get(first + e * STEP);
    } else {
#pragma unroll
        for (int e = 0; e < E; e++) x[e] = e * STEP < int(left) ? Key(get(first + e * STEP)) : missing;
    }
}

// The part of a line that one block goes through.
struct Chunk {
    unsigned line, number;
    i64 first, end;

    INLINE Chunk(const Keys& keys, const Chunks& chunks, unsigned block)
        : line(block), number(take(chunks.count, line)), first(number * chunks.len), end(min(first + chunks.len, keys.len)) {}

    // Calls visit(key) for each element, in any order.
    template <class T, class F>
    INLINE void for_each_key(const Keys& keys, F visit) const {
        constexpr int E = sizeof(T) == 8 ? 8 : 16;
        const Order<T> order(keys.is_descending);
        const auto* elements = line_of<typename Order<T>::Raw>(keys.rows, line);
        for (i64 at = first + threadIdx.x; at < end; at += E * SCANNING_THREADS) {
            typename Order<T>::Key raws[E];
            load_spaced<SCANNING_THREADS>(raws, elements + at, end - at, order.LAST);
            const int left = min(end - at, i64(E * SCANNING_THREADS));
#pragma unroll
            for (int e = 0; e < E; e++) {
                if (e * SCANNING_THREADS < left) visit(order.key(raws[e]));
            }
        }
    }
};
