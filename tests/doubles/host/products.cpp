// The kernels of `product_thin.cu`, on the host.
#define __shared__
#include "threads.h"

#include <hardware.cuh>

template <>
inline void store_bits<16>(void* target, const Bits<16>& bits) {
    if (uintptr_t(target) % 16) abort();
    memcpy(target, &bits, 16);
}

constexpr size_t MOST_BYTES = 228 << 10;
alignas(16) uint4 memory[MOST_BYTES / 16];

static size_t __cvta_generic_to_shared(const void* pointer) {
    return static_cast<const char*>(pointer) - reinterpret_cast<const char*>(memory);
}

template <int BYTES>
static void fetch(unsigned shared, const void* global, int bytes, bool) {
    if (shared % BYTES || shared >= MOST_BYTES || (bytes > 0 && uintptr_t(global) % BYTES)) abort();
    char* const to = reinterpret_cast<char*>(memory) + shared;
    memset(to, 0, BYTES), memcpy(to, global, bytes);
}

static void commit() {}
static void await_stage() { __syncthreads(); }

#include "product_thin.cu"

// Shared memory starts as NaN. It returns false if the kernel wrote more of it than it was given.
template <class P>
static bool launch(void (*function)(P), const P* values, unsigned blocks, unsigned block, unsigned bytes) {
    static void (*kernel)(P);
    static const P* parameters;
    kernel = function, parameters = values;
    unsigned char* const shared = reinterpret_cast<unsigned char*>(memory);
    memset(shared, 0xff, MOST_BYTES);
    run_blocks([] { kernel(*parameters); }, blocks, block);
    return std::all_of(shared + bytes, shared + MOST_BYTES, [](unsigned char byte) { return byte == 0xff; });
}

extern "C" bool launch_thin(void (*function)(Thin), const Thin* values, unsigned blocks, unsigned block,
                            unsigned bytes) {
    return launch(function, values, blocks, block, bytes);
}

extern "C" bool launch_product(void (*function)(Product), const Product* values, unsigned blocks, unsigned block,
                               unsigned bytes) {
    return launch(function, values, blocks, block, bytes);
}
