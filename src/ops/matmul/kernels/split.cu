// Splits integers of type SRC into LIMBS signed base-256 digits, laid out along k for cuBLAS.
//
// Adding 0x80 to every byte of a value leaves each signed digit, plus 128, in its own byte.
#include "ops/matmul/kernels/lines.cuh"

using bytes = word<(LIMBS > 4 ? HRI_INT64 : HRI_INT32)>;
constexpr bytes bias = (bytes)(0x8080808080808080ULL >> (64 - 8 * LIMBS));

HRI_INLINE void store_run(const hri_split_arguments &p, int64_t line, int64_t col,
                          const bytes (&values)[per_lane]) {
    bytes biased[per_lane];
    uint64_t sum = 0;
#pragma unroll
    for (int i = 0; i < per_lane; i++) {
        biased[i] = values[i] + (bias - (bytes)p.offset);
        sum += (uint64_t)biased[i] - bias;
    }
    if (p.sums) {
        sum = warp_sum(sum);
        if (threadIdx.x % HRI_WARP == 0)
            atomicAdd(p.sums + line, (unsigned long long)sum);
    }
    if (col >= p.lines.padded_cols)
        return;
#pragma unroll
    for (int limb = 0; limb < LIMBS; limb++) {
        uint32_t digits = 0;
#pragma unroll
        for (int i = 0; i < per_lane; i++)
            digits |= (uint32_t)(biased[i] >> 8 * limb & 0xff) << 8 * i;
        int64_t place = line * LIMBS + (p.reversed ? LIMBS - 1 - limb : limb);
        *(uint32_t *)(p.lines.digits + place * p.lines.padded_cols + col) = digits ^ 0x80808080u;
    }
}

extern "C" __global__ void __launch_bounds__(HRI_BLOCK, LIMBS > 4 ? 2 : 3)
    run(const HRI_GRID_CONSTANT hri_split_arguments p) {
    for_each_run(
        p.lines, (bytes)p.offset, [](element<SRC> x) { return (bytes)value(x); },
        [&](int64_t line, int64_t col, const bytes(&values)[per_lane]) {
            store_run(p, line, col, values);
        });
}
