// Tallies the magnitudes in slices of an operand's lines, of type SRC, for survey.cu.
//
// A warp shares a line where that runs along memory. Otherwise a warp takes 32 lines, and the
// block's warps share them. Sums are added in a fixed order, so that they always have the same
// bits.
#include "ops/matmul/kernels/tally.cuh"

constexpr int in_flight = 8;

HRI_INLINE void count(hri_tally &tally, float x) {
    const uint32_t bits = __float_as_uint(x) & 0x7fffffff;
    const double size = __uint_as_float(bits);
    const bool is_normal = bits >= 1 << 23;
    merge(tally, {size, size * size, bits, is_normal, is_normal ? bits : 0});
}

HRI_INLINE void count(hri_tally &tally, complex<float> x) {
    count(tally, x.real);
    count(tally, x.imag);
}

extern "C" __global__ void __launch_bounds__(HRI_BLOCK)
    run(const HRI_GRID_CONSTANT hri_survey_arguments p) {
    __shared__ hri_tally shared[HRI_BLOCK];
    const hri_shape shape = p.lines.shape;
    const int lane = threadIdx.x % HRI_WARP, warp = threadIdx.x / HRI_WARP;
    const int sharers = p.along_rows ? HRI_WARP : HRI_BLOCK / HRI_WARP, rows = HRI_BLOCK / sharers;
    const int sharer = p.along_rows ? lane : warp, neighbour = p.along_rows ? 1 : HRI_WARP;
    const position block =
        position_of(blockIdx.x, {shape.batch, quotient(shape.rows + rows - 1, rows), p.slices});
    const int64_t row = block.row * rows + (p.along_rows ? warp : lane);
    const int64_t first = block.col * HRI_TALLY_TERMS;
    const int terms = row < shape.rows ? (int)hri_min(shape.cols - first, HRI_TALLY_TERMS) : 0;

    hri_tally tally = {};
    const element<SRC> *from = address<SRC>(p.lines.src, block.batch, row, first + sharer);
    const int64_t step = sharers * p.lines.src.col_stride;
    for (int term = sharer; term < terms; term += in_flight * sharers) {
        element<SRC> loaded[in_flight];
#pragma unroll
        for (int i = 0; i < in_flight; i++, from += step)
            loaded[i] = term + i * sharers < terms ? *from : element<SRC>{};
#pragma unroll
        for (int i = 0; i < in_flight; i++)
            count(tally, loaded[i]);
    }
    for (int half = sharers / 2; half > 0; half /= 2) {
        if (sharer >= half && sharer < 2 * half)
            shared[threadIdx.x] = tally;
        __syncthreads();
        if (sharer < half)
            merge(tally, shared[threadIdx.x + half * neighbour]);
    }
    if (sharer == 0 && row < shape.rows)
        p.tallies[(block.col * shape.batch + block.batch) * shape.rows + row] = tally;
}
