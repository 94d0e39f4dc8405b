// The kernels of `linalg`, on the host.
#define __shared__ static
#include "threads.h"

#include "linalg.cu"
#undef KERNELS
#include "linalg_small.cu"

extern "C" void launch(void (*function)(BatchStep), const BatchStep* step, unsigned blocks, unsigned block) {
    static void (*kernel)(BatchStep);
    static const BatchStep* parameters;
    kernel = function, parameters = step;
    run_blocks([] { kernel(*parameters); }, blocks, block);
}
