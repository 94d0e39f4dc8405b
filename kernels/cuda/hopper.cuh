// The copies within a cluster and the forms of wgmma that the products use.
#pragma once
#include "bulk.cuh"
#include "product_hopper_parameters.cuh"

__device__ __forceinline__ void synchronize_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Copies a map's box to shared memory, with zeros for what lies outside the tensor. With more than one block, it goes
// to the same place in each, and counts at the barrier of each.
template <int BLOCKS>
__device__ __forceinline__ void copy_box(unsigned to, const TensorMap& map, int x, int y, int z, Barrier arrived) {
    if constexpr (BLOCKS == 1) {
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3, %4}], [%5];"
                     : : "r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(arrived.address) : "memory");
    } else {
        constexpr unsigned short ALL = (1 << BLOCKS) - 1;
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                     " [%0], [%1, {%2, %3, %4}], [%5], %6;"
                     : : "r"(to), "l"(&map), "r"(x), "r"(y), "r"(z), "r"(arrived.address), "h"(ALL) : "memory");
    }
}

// Describes one quarter of each of some rows of 128 bytes, which start on a multiple of 1024 and have the 128-byte
// swizzle. The fields are the address, an offset that this layout ignores, the bytes in 8 rows, and the swizzle.
__device__ __forceinline__ u64 describe(unsigned rows, int quarter) {
    return u64((rows & 0x3ffff) / 16 + 2 * quarter) | 1ull << 16 | u64(1024 / 16) << 32 | 1ull << 62;
}

#define FIRST_64                                                                       \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "           \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SECOND_64                                                                                  \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, "             \
    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, "             \
    "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
    "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)

// Starts sums = a * b' + (add ? sums : 0) for four warps, where a is 64 x 8 and b is 128 x 8 or 256 x 8. Thread t has,
// in sums[4 j + 2 h + v], row t / 32 * 16 + t % 32 / 4 + 8 h and column 8 j + t % 4 * 2 + v.
__device__ __forceinline__ void wgmma(f32 (&sums)[64], u64 a, u64 b, bool add) {
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %66, 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n128k8.f32.tf32.tf32 {" FIRST_64 "}, %64, %65, keep, 1, 1; }"
                 : SUMS_64(0)
                 : "l"(a), "l"(b), "r"(int(add))
                 : "memory");
}

__device__ __forceinline__ void wgmma(f32 (&sums)[128], u64 a, u64 b, bool add) {
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %130, 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n256k8.f32.tf32.tf32 {" FIRST_64 ", " SECOND_64
                 "}, %128, %129, keep, 1, 1; }"
                 : SUMS_64(0), SUMS_64(64)
                 : "l"(a), "l"(b), "r"(int(add))
                 : "memory");
}

// The same for f16, where a is 64 x 16 and b is 128 x 16.
__device__ __forceinline__ void wgmma_halves(f32 (&sums)[64], u64 a, u64 b, bool add) {
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %66, 0;\n"
                 "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {" FIRST_64 "}, %64, %65, keep, 1, 1, 0, 0; }"
                 : SUMS_64(0)
                 : "l"(a), "l"(b), "r"(int(add))
                 : "memory");
}
