// Just enough of CUDA C++ for the skeletons to compile as host code. Each thread of a block is a fiber, which runs
// until it has to wait at a barrier. Blocks run one after the other.
#include <ucontext.h>

#define __CUDACC_RTC__
#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define memcpy __builtin_memcpy

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }

#define ONE(name) \
    static inline float name(float x) { return __builtin_##name##f(x); } \
    static inline double name(double x) { return __builtin_##name(x); }
#define TWO(name) \
    static inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
    static inline double name(double x, double y) { return __builtin_##name(x, y); }
ONE(fabs) ONE(sqrt) ONE(cbrt) ONE(exp) ONE(exp2) ONE(expm1) ONE(log) ONE(log1p) ONE(log2) ONE(log10) ONE(erf) ONE(erfc)
ONE(sin) ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh) ONE(asinh) ONE(acosh) ONE(atanh)
ONE(ceil) ONE(floor) ONE(round) ONE(rint) ONE(trunc)
TWO(fmin) TWO(fmax) TWO(fmod) TWO(pow) TWO(atan2) TWO(hypot) TWO(copysign)
static inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
template <class R> R rsqrt(R x) { return 1 / sqrt(x); }

static inline void sincospi(double x, double* sine, double* cosine) {
    *sine = __builtin_sinl(x * 3.14159265358979323846L), *cosine = __builtin_cosl(x * 3.14159265358979323846L);
}

static inline float __double2float_rz(double x) {
    const float nearest = x;
    return fabs(double(nearest)) > fabs(x) ? __builtin_nextafterf(nearest, 0) : nearest;
}

static inline float __fdividef(float x, float y) { return x * (1 / y); }
static inline float __saturatef(float x) { return x > 0 ? min(x, 1.0f) : 0; }
static inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }
static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    unsigned picked = 0;
    for (int at = 0; at < 4; at++) picked |= ((1ull * high << 32 | low) >> 8 * (selectors >> 4 * at & 7) & 0xff) << 8 * at;
    return picked;
}

static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __clzll(unsigned long long x) { return x == 0 ? 64 : __builtin_clzll(x); }

namespace host {

// The double's check of an access. It gives the allocation's ends, or false.
typedef bool Check(void* run, const void* address, unsigned long bytes, bool write, const char** ends);

static Check* check;
static void* run;
static struct { const char* ends[2]; bool write; } allowed[64];
static int allowed_count;
static void *scheduler[5], *fibers[1024][5];
static bool has_failed, is_done[1024];
static unsigned lanes[2][1024];
// Those of the warps, and then that of the block.
static struct Barrier { unsigned arrived, phase; } barriers[33];
static unsigned long progress;
alignas(1024) static unsigned char dynamic_cells[232 << 10];

[[gnu::noinline, noreturn]] static void resume(void** context) { __builtin_longjmp(context, 1); }

[[gnu::noinline]] static void yield() {
    if (!__builtin_setjmp(fibers[threadIdx.x])) resume(scheduler);
}

static void wait(Barrier& barrier, unsigned threads) {
    const unsigned phase = barrier.phase;
    progress++;
    if (++barrier.arrived == threads) barrier = {0, phase + 1};
    while (barrier.phase == phase) yield();
}

// What each lane of the warp has offered. A lane can be one exchange ahead of another, so two places take turns.
static const unsigned* exchange(unsigned value) {
    Barrier& barrier = barriers[threadIdx.x / 32];
    unsigned* const offered = lanes[barrier.phase % 2] + (threadIdx.x & ~31);
    offered[threadIdx.x % 32] = value;
    wait(barrier, 32);
    return offered;
}

[[noreturn]] static void fail() {
    has_failed = true;
    resume(scheduler);
}

static void touch(const void* pointer, unsigned long bytes, bool write) {
    const char* start = static_cast<const char*>(pointer);
    if ((unsigned long)start % min(bytes, 16ul) != 0) fail();
    for (int i = 0; i < allowed_count; i++) {
        if (start >= allowed[i].ends[0] && start + bytes <= allowed[i].ends[1] && allowed[i].write == write) return;
    }
    allowed_count %= sizeof(allowed) / sizeof(*allowed);
    if (!check(run, start, bytes, write, allowed[allowed_count].ends)) fail();
    allowed[allowed_count++].write = write;
}

static void (*body)();

static void fiber() {
    for (;;) {
        yield();
        body();
        is_done[threadIdx.x] = true, progress++;
    }
}

[[gnu::noinline]] static void step(unsigned thread, ucontext_t* first_time) {
    threadIdx.x = thread;
    if (__builtin_setjmp(scheduler)) return;
    if (first_time) setcontext(first_time);
    resume(fibers[thread]);
}

// Returns false after a bad access, a wait that cannot end, or a barrier that only some threads reach.
static bool launch(void (*kernel)(), unsigned blocks, unsigned threads, unsigned shared, Check* checker, void* context) {
    constexpr unsigned long STACK = 64 << 10, GUARD = 64;
    body = kernel, check = checker, run = context, allowed_count = 0, has_failed = false;
    gridDim.x = blocks, blockDim.x = threads;
    char* stacks = static_cast<char*>(__builtin_malloc(threads * STACK));
    for (unsigned thread = 0; thread < threads; thread++) {
        ucontext_t start;
        getcontext(&start);
        start.uc_stack = {stacks + thread * STACK, 0, STACK};
        makecontext(&start, fiber, 0);
        step(thread, &start);
    }
    for (blockIdx.x = 0; blockIdx.x < blocks && !has_failed; blockIdx.x++) {
        unsigned done = 0;
        for (unsigned thread = 0; thread < threads; thread++) is_done[thread] = false;
        for (Barrier& barrier : barriers) barrier = {};
        __builtin_memset(dynamic_cells, 0xff, shared + GUARD);
        while (done < threads && !has_failed) {
            const unsigned long before = progress;
            for (unsigned thread = 0; thread < threads && !has_failed; thread++) {
                if (!is_done[thread]) step(thread, nullptr), done += is_done[thread];
            }
            has_failed |= progress == before;
        }
        for (unsigned at = shared; at < shared + GUARD; at++) has_failed |= dynamic_cells[at] != 0xff;
    }
    __builtin_free(stacks);
    return !has_failed;
}

// The entry point of a program whose kernels take a P.
template <class P>
bool launch(void (*kernel)(P), const void* bytes, unsigned blocks, unsigned threads, unsigned shared, Check* checker, void* context) {
    static P parameters;
    static void (*typed)(P);
    memcpy(&parameters, bytes, sizeof(P));
    typed = kernel;
    return launch([] { typed(parameters); }, blocks, threads, shared, checker, context);
}

}  // namespace host

static inline void __syncthreads() { host::wait(host::barriers[32], blockDim.x); }
static inline void __syncwarp() { host::exchange(0); }
static inline unsigned __shfl_sync(unsigned, unsigned value, unsigned lane) { return host::exchange(value)[lane]; }

static inline unsigned __ballot_sync(unsigned, bool holds) {
    const unsigned* const all = host::exchange(unsigned(holds) << threadIdx.x % 32);
    unsigned lanes = 0;
    for (int lane = 0; lane < 32; lane++) lanes |= all[lane];
    return lanes;
}

#define ENTRY(P)                                                                                                  \
    extern "C" const unsigned long parameter_bytes = sizeof(P);                                                   \
    extern "C" bool launch(void (*kernel)(P), const void* bytes, unsigned blocks, unsigned threads,       \
                           unsigned shared, host::Check* check, void* run) {                                      \
        return host::launch(kernel, bytes, blocks, threads, shared, check, run);                                  \
    }
