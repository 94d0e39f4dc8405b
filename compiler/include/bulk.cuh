// The instructions of sm_90a: barriers in shared memory, bulk tensor copies into rings of slots, and groups of wgmma.
#pragma once
#include "bulk_parameters.cuh"
#include "number.cuh"

// An mbarrier, by its address in shared memory.
struct Barrier {
    unsigned address;

    __device__ __forceinline__ void start(unsigned arrivals) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
    }

    // Arrives, and keeps the phase open until copies have brought this much.
    __device__ __forceinline__ void expect(unsigned bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
    }

    // Arrives at the barrier that has this place in one of the cluster's blocks.
    __device__ __forceinline__ void arrive_in(unsigned block) const {
        asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;\n"
                     "mbarrier.arrive.shared::cluster.b64 _, [there]; }"
                     : : "r"(address), "r"(block) : "memory");
    }

    __device__ __forceinline__ void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }

    // Like `wait`, for work that may take any time.
    __device__ __forceinline__ void wait_patiently(unsigned parity) const {
        asm volatile("{ .reg .pred go; again: mbarrier.try_wait.parity.shared::cta.b64 go, [%0], %1; @!go bra again; }"
                     : : "r"(address), "r"(parity) : "memory");
    }

    // Waits for the end of the phase that has this parity. A wait that cannot end is a fault, not a hung GPU.
    __device__ __forceinline__ void wait(unsigned parity) const {
        asm volatile("{ .reg .pred go; .reg .u32 tries; mov.u32 tries, 0;\n"
                     "again: mbarrier.try_wait.parity.shared::cta.b64 go, [%0], %1; @go bra done;\n"
                     "add.u32 tries, tries, 1; setp.lt.u32 go, tries, 0x10000000; @go bra again; trap;\n"
                     "done: }"
                     : : "r"(address), "r"(parity) : "memory");
    }
};

// Between starting barriers and the block's own barrier.
__device__ __forceinline__ void show_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// Between a thread's accesses to shared memory and the barrier after which wgmma or a bulk copy uses it.
__device__ __forceinline__ void show_to_tensor_cores() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

template <int COUNT>
__device__ __forceinline__ void keep_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}

template <int COUNT>
__device__ __forceinline__ void take_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

// An index in 32 bits, from which a tile has the same elements of a view whose sides are at most 2^30.
__device__ __forceinline__ int near_view(i64 index) {
    return int(min(max(index, -(1ll << 30)), 1ll << 30));
}

// Copies a map's box to shared memory, with zeros for what lies outside the tensor.
template <int RANK>
__device__ __forceinline__ void copy_box(u32 to, const TensorMap& map, const int (&at)[RANK], Barrier arrived) {
#define COPY(rank, indices)                                                                                            \
    if constexpr (RANK == rank)                                                                                        \
    asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes"                 \
                 " [%0], [%1, {" indices "}], [%2];"                                                                   \
                 : : "r"(to), "l"(&map), "r"(arrived.address), "r"(at[0]), "r"(at[1 % RANK]), "r"(at[2 % RANK]),       \
                     "r"(at[3 % RANK]), "r"(at[4 % RANK]) : "memory")
    COPY(1, "%3");
    COPY(2, "%3, %4");
    COPY(3, "%3, %4, %5");
    COPY(4, "%3, %4, %5, %6");
    COPY(5, "%3, %4, %5, %6, %7");
#undef COPY
}

__device__ __forceinline__ void prefetch(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// COUNT slots for the tiles of one load, which have BYTES. They are STRIDE apart in shared memory from START on, and two
// barriers for each are at BARRIERS. The producer and each consumer go round with a copy of their own.
template <int START, int STRIDE, int BYTES, int COUNT, int BARRIERS>
struct Ring {
    u32 base, slot = 0, parity = 0;

    __device__ __forceinline__ Ring(const u8* shared, int warps) : base(__cvta_generic_to_shared(shared)) {
        if (threadIdx.x < COUNT) full(threadIdx.x).start(1), empty(threadIdx.x).start(warps);
    }

    __device__ __forceinline__ Barrier full(u32 slot) const { return {base + BARRIERS + 16 * slot}; }
    __device__ __forceinline__ Barrier empty(u32 slot) const { return {base + BARRIERS + 16 * slot + 8}; }

    __device__ __forceinline__ void advance() {
        if (++slot == COUNT) slot = 0, parity ^= 1;
    }

    // Copies a tile as PANELS boxes, each of which is ROW elements wide.
    template <int PANELS, int ROW, class... Others>
    __device__ __forceinline__ void fill(const TensorMap& map, int first, Others... others) {
        empty(slot).wait_patiently(parity ^ 1);
        full(slot).expect(BYTES);
#pragma unroll
        for (int panel = 0; panel < PANELS; panel++) {
            const int at[] = {first + panel * ROW, others...};
            copy_box(base + START + slot * STRIDE + panel * (BYTES / PANELS), map, at, full(slot));
        }
        advance();
    }

    // Returns where the tile is.
    __device__ __forceinline__ u32 await_full() const {
        full(slot).wait(parity);
        return START + slot * STRIDE;
    }

    __device__ __forceinline__ void release() {
        __syncwarp();
        if (threadIdx.x % 32 == 0) empty(slot).arrive();
        advance();
    }
};

// The descriptor of a factor of wgmma, given its other fields.
__device__ __forceinline__ u64 describe(const u8* shared, u64 fields) {
    return fields | u32(__cvta_generic_to_shared(shared)) % (1 << 18) / 16;
}

// Keeps the compiler from moving its own uses of the sums past this point.
template <int N>
__device__ __forceinline__ void pin(f32 (&sums)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

template <class T, int N>
__device__ __forceinline__ void pin(T (&words)[N]) {
#pragma unroll
    for (int i = 0; i < N; i++) asm volatile("" : "+r"(words[i])::"memory");
}

__device__ __forceinline__ void begin_group() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_group() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Ends a group of wgmma, and waits until at most PENDING groups are unfinished.
template <int PENDING>
__device__ __forceinline__ void end_group() {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

__device__ __forceinline__ void finish_groups() {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}
