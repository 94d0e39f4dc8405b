// Products of f32 on the tensor cores of sm_90a, through wgmma. The factors are as for `product_tensor.cu`,
// or come from `halves.cuh`.
//
// The blocks stay on their multiprocessors and take tile after tile. In each, one thread has the copy engine fill a
// ring of stages, and groups of four warps multiply 64 rows each. The blocks of a cluster have tiles one below the
// other, so each fetches a share of b for all of them.
#include "halves.cuh"
#include "hopper.cuh"

enum class Form { TF32, SPLIT, HALVES };

constexpr int ROW_BYTES = 4 * DEPTH, A_BYTES = HEIGHT * ROW_BYTES;

// A place in the ring. Each stage has a barrier that its copies complete, and one that its readers do.
template <int STAGE_BYTES>
struct Stages {
    static constexpr int STAGES = RING_BYTES / STAGE_BYTES;
    unsigned base, index, parity;

    __device__ __forceinline__ unsigned stage() const { return base + index * STAGE_BYTES; }
    __device__ __forceinline__ Barrier filled() const { return {base + RING_BYTES + 16 * index}; }
    __device__ __forceinline__ Barrier emptied() const { return {base + RING_BYTES + 16 * index + 8}; }

    __device__ __forceinline__ void advance() {
        if (++index == STAGES) index = 0, parity ^= 1;
    }
};

// What a group that multiplies does with the ring.
template <int STAGE_BYTES>
struct Reader : Stages<STAGE_BYTES> {
    int group;

    // Waits for the current stage.
    __device__ __forceinline__ void begin() const {
        this->filled().wait(this->parity);
        begin_group();
    }

    __device__ __forceinline__ u64 a(int quarter) const {
        return describe(this->stage() + group * 64 * ROW_BYTES, quarter);
    }
    __device__ __forceinline__ u64 b(int quarter) const { return describe(this->stage() + A_BYTES, quarter); }

    // Tells every block of the cluster that this warp is done with a stage.
    static __device__ __forceinline__ void release(Barrier emptied) {
        if (threadIdx.x % 32 < BLOCKS) emptied.arrive_in(threadIdx.x % 32);
    }
};

// Each stage's products are started before those of the stage before have ended.
template <int N, class Reader>
__device__ __forceinline__ void sum_rounded(f32 (&sums)[N], Reader& ring, int steps) {
    Barrier previous = {};
    pin(sums);
#pragma unroll 1
    for (int step = 0; step < steps; step++, ring.advance()) {
        ring.begin();
#pragma unroll
        for (int q = 0; q < 4; q++) wgmma(sums, ring.a(q), ring.b(q), true);
        end_group<1>();
        if (step > 0) ring.release(previous);
        previous = ring.emptied();
    }
    finish_groups();
    pin(sums);
    ring.release(previous);
}

// Tensor cores truncate as they add. So they sum only one stage, the small terms first. While one group adds that to
// its sums, the other has the tensor cores.
template <int N, class Reader>
__device__ __forceinline__ void sum_split(f32 (&sums)[N], Reader& ring, int steps) {
    f32 part[N] = {};
#pragma unroll 1
    for (; steps > 0; steps -= STAGES_IN_A_SUM) {
        f32 recent[N] = {};
#pragma unroll 1
        for (int left = min(steps, STAGES_IN_A_SUM); left > 0; left--, ring.advance()) {
            pin(part);
            ring.begin();
#pragma unroll
            for (int q = 0; q < 4; q++) wgmma(part, ring.a(q), ring.b(q ^ 2), q > 0);
#pragma unroll
            for (int q = 0; q < 2; q++) wgmma(part, ring.a(q), ring.b(q), true);
            end_group<0>();
            pin(part);
            ring.release(ring.emptied());
#pragma unroll
            for (int i = 0; i < N; i++) recent[i] += part[i];
        }
#pragma unroll
        for (int i = 0; i < N; i++) sums[i] += recent[i];
    }
}

// The products of the high parts are summed for two stages, and added up here while the tensor cores go on with the
// others. Those count for so little that their truncation does not show.
template <int N, class Reader>
__device__ __forceinline__ void sum_halves(f32 (&sums)[N], Reader& ring, int steps) {
    f32 high[N] = {}, low[N] = {};
    Barrier previous = {};
    pin(low);
#pragma unroll 1
    for (int step = 0; step < steps; step += 2) {
        pin(high);
#pragma unroll
        for (int stage = 0; stage < 2; stage++, ring.advance()) {
            ring.begin();
#pragma unroll
            for (int q = 0; q < 2; q++) wgmma_halves(high, ring.a(q), ring.b(q), stage + q > 0);
            commit_group();
#pragma unroll
            for (int q = 0; q < 4; q++) wgmma_halves(low, ring.a(q), ring.b(q ^ 2), true);
            end_group<1>();
            if (step + stage > 0) ring.release(previous);
            previous = ring.emptied();
        }
        pin(high);
#pragma unroll
        for (int i = 0; i < N; i++) sums[i] += high[i];
    }
    finish_groups();
    pin(low);
    ring.release(previous);
#pragma unroll
    for (int i = 0; i < N; i++) sums[i] = fma(low[i], 1 / LOW_SCALE, sums[i]);
}

// Where a thread's first sum lies in its block's tile.
__device__ __forceinline__ unsigned own_row() { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4; }
__device__ __forceinline__ unsigned own_col() { return threadIdx.x % 4 * 2; }

// Undoes the scaling of a thread's rows and columns. In two equal steps, nothing leaves the range on the way.
template <int N>
__device__ __forceinline__ void unscale(f32 (&sums)[N], const Mapped& mapped, i64 item, i64 row, i64 col) {
    const Product& p = mapped.product;
    const int rows[2] = {shift_of(mapped.ranges[0], item, min(row, p.m - 1)),
                         shift_of(mapped.ranges[0], item, min(row + 8, p.m - 1))};
#pragma unroll
    for (int j = 0; j < N / 2; j++) {
        const int own = shift_of(mapped.ranges[1], item, min(int(col) + j / 2 * 8 + j % 2, int(p.n) - 1));
#pragma unroll
        for (int h = 0; h < 2; h++) {
            const int shift = -rows[h] - own;
            f32& sum = sums[j / 2 * 4 + 2 * h + j % 2];
            sum = sum * power_of_two(shift >> 1) * power_of_two(shift - (shift >> 1));
        }
    }
}

// The host keeps k above 0, and every size below 2^30.
template <int WIDTH, Form FORM>
__device__ __forceinline__ void group_product(const Mapped& mapped) {
    constexpr int STAGE_BYTES = A_BYTES + WIDTH * ROW_BYTES;
    extern __shared__ uint4 memory[];
    if constexpr (FORM != Form::TF32) {
        if (is_passed_over(static_cast<const Verdict*>(mapped.verdict), FORM == Form::HALVES)) return;
    }
    const Product& p = mapped.product;
    const Tiles<BLOCKS * HEIGHT, WIDTH> tiles(p);
    const unsigned total = tiles.down * tiles.across * unsigned(p.count), rank = blockIdx.x % BLOCKS;
    const int stages = (int(p.k) + DEPTH - 1) / DEPTH, steps = FORM == Form::HALVES ? stages + stages % 2 : stages;
    // Taken from one lane, so that the compiler knows it to be the same in all.
    const int group = __shfl_sync(~0u, threadIdx.x / 128, 0);
    Stages<STAGE_BYTES> ring = {(shared_address(memory) + 1023) & ~1023u, 0, 0};

    if (threadIdx.x == 0) {
        for (auto each = ring; each.parity == 0; each.advance())
            each.filled().start(1), each.emptied().start(4 * GROUPS * BLOCKS);
        asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
    synchronize_cluster();

    // Each branch ends with a barrier, since no block may end while another can still reach into its shared memory.
    if (group == GROUPS) {
        keep_registers<40>();
        if (threadIdx.x % 128 == 0) {
            for (unsigned index = blockIdx.x / BLOCKS; index < total; index += gridDim.x / BLOCKS) {
                const auto tile = tiles[index];
                const int share = rank * (WIDTH / BLOCKS), row = int(tile.row) + rank * HEIGHT,
                          col = int(tile.col) + share;
                const int a_item = p.a.step ? int(tile.item) : 0, b_item = p.b.step ? int(tile.item) : 0;
#pragma unroll 1
                for (int step = 0; step < steps; step++, ring.advance()) {
                    ring.emptied().wait(ring.parity ^ 1);
                    ring.filled().expect(STAGE_BYTES);
                    copy_box<1>(ring.stage(), mapped.a, step * DEPTH, row, a_item, ring.filled());
                    copy_box<BLOCKS>(ring.stage() + A_BYTES + share * ROW_BYTES, mapped.b, step * DEPTH, col, b_item,
                                     ring.filled());
                }
            }
        }
        __syncwarp();
        synchronize_cluster();
    } else {
        take_registers<232>();
        Reader<STAGE_BYTES> reader = {ring, group};
        for (unsigned index = blockIdx.x / BLOCKS; index < total; index += gridDim.x / BLOCKS) {
            f32 sums[WIDTH / 2] = {};
            if constexpr (FORM == Form::HALVES) {
                sum_halves(sums, reader, steps);
                const auto tile = tiles[index];
                unscale(sums, mapped, tile.item, tile.row + rank * HEIGHT + own_row(), tile.col + own_col());
            } else if constexpr (FORM == Form::SPLIT) {
                sum_split(sums, reader, steps);
            } else {
                sum_rounded(sums, reader, steps);
            }
            const auto tile = tiles[index];
            const Blend<f32> blend(p);
            const i64 row = tile.row + rank * HEIGHT + own_row(), col = tile.col + own_col();
#pragma unroll
            for (int e = 0; e < WIDTH / 64; e++) {
                write_runs<16, 2, 8>(p, blend, tile.item, row + e % 2 * 8, col + e / 2 * 128,
                                     [&](int run, int v) { return sums[e / 2 * 64 + 4 * run + e % 2 * 2 + v]; });
            }
            __syncwarp();
        }
        synchronize_cluster();
    }
}

#define GROUP_PRODUCT(name, WIDTH, FORM)                                                               \
    extern "C" __global__ void __cluster_dims__(BLOCKS, 1, 1) __launch_bounds__(128 * GROUPS + 128, 1) \
        product_wgmma_##name(const __grid_constant__ Mapped mapped) {                                  \
        group_product<WIDTH, Form::FORM>(mapped);                                                      \
    }

GROUP_PRODUCT(tf32_wide, 256, TF32)
GROUP_PRODUCT(tf32, 128, TF32)
GROUP_PRODUCT(split, 128, SPLIT)
GROUP_PRODUCT(halves, 128, HALVES)
