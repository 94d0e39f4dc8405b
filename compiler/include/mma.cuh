// The tensor cores of sm_80 and later. A warp adds the product of 16 rows and 8 columns, over 32 bytes of terms, to four
// sums in each thread. The first argument only names the type of the factors.
#pragma once
#include "expr.cuh"

#define MMA_SYNC(T, S, constraint, shape_and_types)                                                             \
    INLINE void mma_sync(T, S& s0, S& s1, S& s2, S& s3, const u32 (&a)[4], const u32 (&b)[2]) {                 \
        asm volatile("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                     : constraint(s0), constraint(s1), constraint(s2), constraint(s3)                           \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                       \
    }
MMA_SYNC(f16, f32, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
MMA_SYNC(bf16, f32, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
MMA_SYNC(f32, f32, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
MMA_SYNC(i8, i32, "+r", "m16n8k32.row.col.s32.s8.s8.s32")
MMA_SYNC(u8, i32, "+r", "m16n8k32.row.col.s32.u8.u8.s32")

// An f16 holds each 8-bit float exactly. The terms are taken in another order, which is the same for both factors.
template <int M, int LARGEST>
INLINE void mma_sync(Fp8<M, LARGEST>, f32& s0, f32& s1, f32& s2, f32& s3, const u32 (&a)[4], const u32 (&b)[2]) {
    const auto pair = [](u32 bits) { return round_pair<f16>(widen(Fp8<M, LARGEST>{u8(bits)}), widen(Fp8<M, LARGEST>{u8(bits >> 8)})); };
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const u32 upper = a[2 * half], lower = a[2 * half + 1];
        mma_sync(f16(), s0, s1, s2, s3, {pair(upper), pair(lower), pair(upper >> 16), pair(lower >> 16)}, {pair(b[half]), pair(b[half] >> 16)});
    }
}
