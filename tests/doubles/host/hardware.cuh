// Stands in for the kernels' file of this name. Every access to global memory is checked.
#pragma once
#include "types.cuh"

template <class T>
T* pointer(u64 address) {
    return reinterpret_cast<T*>(address);
}

// Shared memory is the program's static memory, which ends where the linker says.
extern "C" [[gnu::visibility("hidden")]] char __bss_start[], _end[];

static inline void touch_any(const void* address, unsigned long bytes, bool write) {
    if (address < __bss_start || address >= _end) host::touch(address, bytes, write);
}

template <int BYTES>
Bits<BYTES> load_bits(const void* source) {
    touch_any(source, BYTES, false);
    Bits<BYTES> bits;
    memcpy(&bits, source, BYTES);
    return bits;
}

template <int BYTES>
void store_bits(void* target, const Bits<BYTES>& bits) {
    host::touch(target, BYTES, true);
    memcpy(target, &bits, BYTES);
}

template <class T>
static inline void forget(T&) {}

static inline void post(u64* target, u64 word) {
    store_bits(target, bit_cast<Bits<8>>(word));
}

// All earlier blocks have ended, so a word that is not there yet will never come.
static inline u64 await(const u64* source) {
    const u64 word = bit_cast<u64>(load_bits<8>(source));
    if (word == 0) host::fail();
    return word;
}

template <class T, class F>
T update(T* target, F f) {
    touch_any(target, sizeof(T), true);
    const T old = *target;
    *target = f(old);
    return old;
}

template <class T>
T atomic_add(T* target, T value) {
    return update(target, [&](T old) { return old + value; });
}

template <class T>
T atomic_min(T* target, T value) {
    return update(target, [&](T old) { return min(old, value); });
}

template <class T>
T atomic_max(T* target, T value) {
    return update(target, [&](T old) { return max(old, value); });
}

template <class T>
T atomic_swap(T* target, T value) {
    return update(target, [&](T) { return value; });
}

template <class T>
T atomic_compare_exchange(T* target, T expected, T value) {
    return update(target, [&](T old) { return old == expected ? value : old; });
}

template <int BYTES>
Bits<BYTES> atomic_load_bits(u64 address) {
    return load_bits<BYTES>(pointer<void>(address));
}

template <int BYTES>
void atomic_store_bits(u64 address, const Bits<BYTES>& bits) {
    store_bits(pointer<void>(address), bits);
}

// Each thread decides alone, which takes more of them down the path that checks less.
static inline bool in_all_lanes(bool holds) { return holds; }

static inline u32 lanes_that_agree(u32 bit) { return __ballot_sync(~0u, bit != 0) ^ (bit ? 0 : ~0u); }

static inline u32 canonical_product(f32 x, f32 sign) { return x != x ? 0x7fffffff : bit_cast<u32>(x * sign + 0.0f); }

template <class T>
T* dynamic_shared() {
    return reinterpret_cast<T*>(host::dynamic_cells);
}

template <int BYTES>
void store_shared_bits(void* target, const Bits<BYTES>& bits) {
    if ((unsigned long)target % BYTES != 0) host::fail();
    memcpy(target, &bits, BYTES);
}

template <int N>
void meet() {
    __syncthreads();
}

template <int BYTES>
Bits<BYTES> look_up_bits_or_zeros(u64 address, bool is_inside) {
    return is_inside ? load_bits<BYTES>(pointer<void>(address)) : Bits<BYTES>();
}

static inline void split_word(u32 word, u16& low, u16& high) { low = word, high = word >> 16; }
static inline u32 join_word(u16 low, u16 high) { return low | u32(high) << 16; }
static inline u32 as_one_word(u32 word) { return word; }
static inline u32 masked_xor(u32 x, u32 mask, u32 other) { return (x & mask) ^ other; }
static inline f32 quick_maximum(f32 a, f32 b) { return a > b || a != a ? a : b; }

static inline f32 widen(f16 x) {
    const int exponent = x.bits >> 10 & 31, fraction = x.bits & 1023;
    const f32 special = fraction == 0 ? __builtin_inff() : __builtin_nanf("");
    const f32 size = __builtin_ldexpf(fraction + (exponent > 0 ? 1024 : 0), max(exponent, 1) - 25);
    return copysign(exponent == 31 ? special : size, x.bits >> 15 ? -1.0f : 1.0f);
}

static inline void round_to(f16& out, f64 x) {
    const f64 size = fmin(fabs(x), 65536.0);
    const int exponent = size < 0x1p-14 ? -14 : __builtin_ilogb(size);
    const int code = ((exponent + 14) << 10) + int(rint(__builtin_ldexp(size, 10 - exponent)));
    out.bits = x != x ? 0x7fff : code | (__builtin_signbit(x) ? 0x8000 : 0);
}

static inline void round_to(f16& out, f32 x) { round_to(out, f64(x)); }
static inline void round_to(bf16& out, f32 x) { out = nearest_bf16(x); }
static inline f32 quick_sin(f32 angle) { return sin(angle); }
static inline f32 quick_cos(f32 angle) { return cos(angle); }
static inline void admit_next_kernel() {}
static inline void await_last_kernel() {}
static inline f32 quick_exp2(f32 x) { return x < -126 ? 0 : exp2(x); }
static inline f32 quick_log2(f32 x) { return log2(x); }
static inline f32 quick_sqrt(f32 x) { return sqrt(x); }

template <int BYTES>
Bits<BYTES> look_up_bits(u64 address) {
    return load_bits<BYTES>(pointer<void>(address));
}

template <class T>
u32 round_pair(f32 first, f32 second) {
    T low, high;
    round_to(low, first), round_to(high, second);
    return low.bits | u32(high.bits) << 16;
}
