// A small matrix times a vector, with a warp for each row.
#include "dots_parameters.cuh"

extern "C" __global__ void dots(Dots p) {
    const unsigned row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= p.rows) return;
    const float4* const a = reinterpret_cast<const float4*>(p.a) + size_t(row) * p.pitch;
    const float4* const x = reinterpret_cast<const float4*>(p.x);
    float sum = 0;
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < p.packs; first += 128) {
        // A lane asks for four packs of each side before it uses one.
        float4 u[4] = {}, v[4] = {};
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (first + 32 * i < p.packs) u[i] = a[first + 32 * i], v[i] = x[first + 32 * i];
#pragma unroll
        for (int i = 0; i < 4; i++)
            sum = fmaf(u[i].w, v[i].w, fmaf(u[i].z, v[i].z, fmaf(u[i].y, v[i].y, fmaf(u[i].x, v[i].x, sum))));
    }
    for (int far = 16; far > 0; far /= 2) sum += __shfl_xor_sync(~0u, sum, far);
    if (threadIdx.x == 0) p.y[row] = sum * p.alpha;
}
