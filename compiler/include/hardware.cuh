// All that the skeletons need beyond C++ and CUDA's plain built-in functions: global memory, atomics and PTX.
// The tests run the skeletons on the host with another file in place of this one.
#pragma once
#include "types.cuh"

// The compiler knows of such a pointer that it leads to global memory. __cvta_global_to_generic would say so too, but
// nvcc 13.0 never finishes a loop that steps its result.
template <class T>
__device__ __forceinline__ T* pointer(u64 address) {
    T* const generic = reinterpret_cast<T*>(address);
    __builtin_assume(__isGlobal(generic));
    return generic;
}

template <int BYTES>
__device__ __forceinline__ Bits<BYTES> load_bits(const void* source) {
    if constexpr (BYTES >= 16) {
        Bits<BYTES> bits;
#pragma unroll
        for (int i = 0; i < BYTES / 4; i += 4) {
            const uint4 four = static_cast<const uint4*>(source)[i / 4];
            bits.words[i] = four.x, bits.words[i + 1] = four.y, bits.words[i + 2] = four.z, bits.words[i + 3] = four.w;
        }
        return bits;
    } else if constexpr (BYTES == 8) {
        const uint2 two = *static_cast<const uint2*>(source);
        return bit_cast<Bits<8>>(two);
    } else {
        return *static_cast<const Bits<BYTES>*>(source);
    }
}

// A dependent launch starts while its inputs are still being written, so they are not constant.
template <class T>
__device__ __forceinline__ T look_up_as(u64 address) {
#ifdef DEPENDENT_LAUNCH
    return *static_cast<const T*>(__cvta_global_to_generic(address));
#else
    return __ldg(reinterpret_cast<const T*>(address));
#endif
}

// For a computed address, of memory that nothing writes while the kernel uses it.
template <int BYTES>
__device__ __forceinline__ Bits<BYTES> look_up_bits(u64 address) {
    if constexpr (BYTES == 16) return bit_cast<Bits<16>>(look_up_as<uint4>(address));
    else if constexpr (BYTES == 8) return bit_cast<Bits<8>>(look_up_as<u64>(address));
    else if constexpr (BYTES == 4) return {{look_up_as<u32>(address)}};
    else if constexpr (BYTES == 2) return {{look_up_as<u16>(address)}};
    else return {{look_up_as<u8>(address)}};
}

// From sm_90 on, lets the next dependent launch start.
__device__ __forceinline__ void admit_next_kernel() {
    asm volatile("griddepcontrol.launch_dependents;");
}

// In a dependent launch, each thread does this before it reads or writes global memory.
__device__ __forceinline__ void await_last_kernel() {
    asm volatile("griddepcontrol.wait;" ::: "memory");
}

// Left to assign a wide value, the compiler often splits it into a store for each element.
template <int BYTES>
__device__ __forceinline__ void store_bits(void* target, const Bits<BYTES>& bits) {
    if constexpr (BYTES >= 16) {
#pragma unroll
        for (int i = 0; i < BYTES / 4; i += 4) {
            asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(target) + 4 * i),
                         "r"(bits.words[i]), "r"(bits.words[i + 1]), "r"(bits.words[i + 2]), "r"(bits.words[i + 3])
                         : "memory");
        }
    } else if constexpr (BYTES == 8) {
        asm volatile("st.global.v2.b32 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(target)), "r"(bits.words[0]),
                     "r"(bits.words[1]) : "memory");
    } else {
        *static_cast<Bits<BYTES>*>(target) = bits;
    }
}

// Makes the compiler forget what it has computed from a word, so that it does not keep all that in registers.
__device__ __forceinline__ void forget(u32& word) {
    asm volatile("" : "+r"(word));
}

__device__ __forceinline__ void forget(u64& word) {
    asm volatile("" : "+l"(word));
}

// The same for a real number, at no cost in the machine code.
__device__ __forceinline__ void forget(f32& x) {
    asm("" : "+f"(x));
}

__device__ __forceinline__ void forget(f64& x) {
    asm("" : "+d"(x));
}

// One word from block to block, past the multiprocessor's cache.
__device__ __forceinline__ void post(u64* target, u64 word) {
    *static_cast<volatile u64*>(target) = word;
}

// Returns the word once it is not 0.
__device__ __forceinline__ u64 await(const u64* source) {
    for (;;) {
        const u64 word = *static_cast<const volatile u64*>(source);
        if (word != 0) return word;
        // Asking without a pause would hold up the very store that is awaited.
        __nanosleep(100);
    }
}

// On global or shared memory, for u32, u64, f32 and f64. It returns the old value.
template <class T>
__device__ __forceinline__ T atomic_add(T* target, T value) {
    return atomicAdd(target, value);
}

// These four are for integers of 32 and 64 bits, and the last two for unsigned ones.
template <class T>
__device__ __forceinline__ T atomic_min(T* target, T value) {
    return atomicMin(target, value);
}

template <class T>
__device__ __forceinline__ T atomic_max(T* target, T value) {
    return atomicMax(target, value);
}

template <class T>
__device__ __forceinline__ T atomic_swap(T* target, T value) {
    return atomicExch(target, value);
}

template <class T>
__device__ __forceinline__ T atomic_compare_exchange(T* target, T expected, T value) {
    return atomicCAS(target, expected, value);
}

// PTX has one access of 16 bytes from CUDA 12.3 on. Before, it has only a vector of two halves.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1203 && __CUDA_ARCH__ >= 700
#define LOAD_16 "{ .reg .b128 all; ld.relaxed.gpu.global.b128 all, [%2]; mov.b128 {%0, %1}, all; }"
#define STORE_16 "{ .reg .b128 all; mov.b128 all, {%0, %1}; st.relaxed.gpu.global.b128 [%2], all; }"
#else
#define LOAD_16 "ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
#define STORE_16 "st.relaxed.gpu.global.v2.u64 [%2], {%0, %1};"
#endif

// For global memory that other threads may be writing.
template <int BYTES>
__device__ __forceinline__ Bits<BYTES> atomic_load_bits(u64 address) {
    u64 words[2];
#define LOAD(text) asm volatile(text : "=l"(words[0]), "=l"(words[1]) : "l"(address) : "memory")
    if constexpr (BYTES == 16) LOAD(LOAD_16);
    else if constexpr (BYTES == 8) LOAD("ld.relaxed.gpu.global.u64 %0, [%2];");
    else if constexpr (BYTES == 4) LOAD("ld.relaxed.gpu.global.u32 %0, [%2];");
    else if constexpr (BYTES == 2) LOAD("ld.relaxed.gpu.global.u16 %0, [%2];");
    else LOAD("ld.relaxed.gpu.global.u8 %0, [%2];");
#undef LOAD
    Bits<BYTES> bits;
    memcpy(&bits, words, BYTES);
    return bits;
}

template <int BYTES>
__device__ __forceinline__ void atomic_store_bits(u64 address, const Bits<BYTES>& bits) {
    u64 words[2] = {};
    memcpy(words, &bits, BYTES);
#define STORE(text) asm volatile(text ::"l"(words[0]), "l"(words[1]), "l"(address) : "memory")
    if constexpr (BYTES == 16) STORE(STORE_16);
    else if constexpr (BYTES == 8) STORE("st.relaxed.gpu.global.u64 [%2], %0;");
    else if constexpr (BYTES == 4) STORE("st.relaxed.gpu.global.u32 [%2], %0;");
    else if constexpr (BYTES == 2) STORE("st.relaxed.gpu.global.u16 [%2], %0;");
    else STORE("st.relaxed.gpu.global.u8 [%2], %0;");
#undef STORE
}

// Whether it holds for the whole warp, all of whose threads call it.
__device__ __forceinline__ bool in_all_lanes(bool holds) {
    return __all_sync(~0u, holds);
}

// The lanes in which `bit` is 0 if it is 0 in this one, and else the others. All threads of the warp call it.
__device__ __forceinline__ u32 lanes_that_agree(u32 bit) {
    u32 lanes;
    asm volatile("{ .reg .pred is_set; setp.ne.u32 is_set, %1, 0; vote.sync.ballot.b32 %0, is_set, 0xffffffff;\n"
                 "@!is_set not.b32 %0, %0; }"
                 : "=r"(lanes) : "r"(bit));
    return lanes;
}

// The bits of x * sign + 0. That is never -0, and the GPU gives every NaN as 0x7fffffff.
__device__ __forceinline__ u32 canonical_product(f32 x, f32 sign) {
    u32 bits;
    asm("fma.rn.f32 %0, %1, %2, 0f00000000;" : "=r"(bits) : "f"(x), "f"(sign));
    return bits;
}

#ifdef __CUDACC__
// The shared memory whose size the launch gives.
template <class T>
__device__ __forceinline__ T* dynamic_shared() {
    extern __shared__ __align__(1024) uint4 dynamic_cells[];
    return reinterpret_cast<T*>(dynamic_cells);
}

template <int BYTES>
__device__ __forceinline__ void store_shared_bits(void* target, const Bits<BYTES>& bits) {
    if constexpr (BYTES == 16) *static_cast<uint4*>(target) = bit_cast<uint4>(bits);
    else if constexpr (BYTES == 8) *static_cast<uint2*>(target) = bit_cast<uint2>(bits);
    else *static_cast<Bits<BYTES>*>(target) = bits;
}

// A barrier for the first N threads of the block.
template <int N>
__device__ __forceinline__ void meet() {
    asm volatile("bar.sync 1, %0;" ::"n"(N) : "memory");
}

// `look_up_bits` with no branch. It is volatile, or it could be moved out of a branch that has made the check.
template <int BYTES>
__device__ __forceinline__ Bits<BYTES> look_up_bits_or_zeros(u64 address, bool is_inside) {
    u32 words[4] = {};
#define LOAD(type)                                                                                     \
    asm volatile("{ .reg .pred inside; setp.ne.u32 inside, %5, 0; @inside ld.global." type ", [%4]; }" \
        : "+r"(words[0]), "+r"(words[1]), "+r"(words[2]), "+r"(words[3]) : "l"(address), "r"(u32(is_inside)))
    if constexpr (BYTES == 16) LOAD("v4.u32 {%0, %1, %2, %3}");
    else if constexpr (BYTES == 8) LOAD("v2.u32 {%0, %1}");
    else if constexpr (BYTES == 4) LOAD("u32 %0");
    else if constexpr (BYTES == 2) LOAD("u16 %0");
    else LOAD("u8 %0");
#undef LOAD
    Bits<BYTES> bits;
    memcpy(&bits, words, BYTES);
    return bits;
}

// The assembler sees that these two undo each other, as it does not with shifts.
__device__ __forceinline__ void split_word(u32 word, u16& low, u16& high) {
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(word));
}

__device__ __forceinline__ u32 join_word(u16 low, u16 high) {
    u32 word;
    asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(low), "h"(high));
    return word;
}

// Keeps the compiler from splitting a word into bytes, which it would not put together again for free.
__device__ __forceinline__ u32 as_one_word(u32 word) {
    asm("" : "+r"(word));
    return word;
}

// x & mask ^ other. With two constants, the compiler would make two instructions of it.
__device__ __forceinline__ u32 masked_xor(u32 x, u32 mask, u32 other) {
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(x) : "r"(mask), "r"(other));
    return x;
}

// The greater, or NaN if either is.
__device__ __forceinline__ f32 quick_maximum(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#else
    return a > b || a != a ? a : b;
#endif
}
#endif

// CUDA 12.0 lacks the conversions of 8-bit floats for sm_89.
#if __CUDA_ARCH__ >= 900 || (__CUDA_ARCH__ == 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ > 1200)
#define CONVERTS_FP8

__device__ __forceinline__ u32 halves_of_e4m3(u16 codes) {
    u32 pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(codes));
    return pair;
}

// The nearest finite value with M bits of mantissa, or 0x7f for NaN.
template <int M>
__device__ __forceinline__ u8 nearest_fp8(f32 x) {
    u16 pair;
    if constexpr (M == 3) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
    else asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.0f), "f"(x));
    return pair;
}
#endif

__device__ __forceinline__ f32 widen(f16 x) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

// Stores the nearest value, or the even one of two.
__device__ __forceinline__ void round_to(f16& out, f32 x) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(out.bits) : "f"(x));
}

__device__ __forceinline__ void round_to(f16& out, f64 x) {
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(out.bits) : "d"(x));
}

__device__ __forceinline__ void round_to(bf16& out, f32 x) {
#if __CUDA_ARCH__ >= 800
    // The instruction for a pair has the higher throughput.
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(0.0f), "f"(x));
    out.bits = pair;
#else
    out = nearest_bf16(x);
#endif
}

// Two halves in one word, the first in the low bits.
template <class T>
__device__ __forceinline__ u32 round_pair(f32 first, f32 second) {
#if __CUDA_ARCH__ >= 800
    u32 pair;
    if constexpr (IS_BF16<T>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
#else
    T low, high;
    round_to(low, first), round_to(high, second);
    return low.bits | u32(high.bits) << 16;
#endif
}

// From the special function unit, within about 2^-21. The angle is from -π to π.
__device__ __forceinline__ f32 quick_sin(f32 angle) {
    return __sinf(angle);
}

__device__ __forceinline__ f32 quick_cos(f32 angle) {
    return __cosf(angle);
}

__device__ __forceinline__ f32 quick_exp2(f32 x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ __forceinline__ f32 quick_log2(f32 x) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ __forceinline__ f32 quick_sqrt(f32 x) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
