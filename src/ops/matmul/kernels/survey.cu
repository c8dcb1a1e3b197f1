// Adds up the tallies of each line of an operand of type SRC. It notes the power of two that scales
// the line, and folds the line into the survey from which the host bounds a product's error.
#include "ops/matmul/kernels/tally.cuh"

// A float32's bits, read as a number with 23 fraction bits, are 127 more than its logarithm, or up
// to 0.09 less than that.
HRI_INLINE double log_of_mean(const hri_tally &tally) {
    return (double)tally.bits * 0x1p-23 / max(tally.normals, 1u) - 127;
}

// As integers, the bits of magnitudes are in their order, with NaN last.
HRI_INLINE void fold(double *greatest, double magnitude) {
    unsigned long long bits = __double_as_longlong(fabs(magnitude));
    for (int distance = HRI_WARP / 2; distance > 0; distance /= 2)
        bits = max(bits, __shfl_xor_sync(0xffffffffu, bits, distance));
    if (threadIdx.x % HRI_WARP == 0)
        atomicMax((unsigned long long *)greatest, bits);
}

extern "C" __global__ void __launch_bounds__(HRI_BLOCK)
    run(const HRI_GRID_CONSTANT hri_survey_arguments p) {
    const hri_shape shape = p.lines.shape;
    const int64_t line = (int64_t)blockIdx.x * HRI_BLOCK + threadIdx.x;
    const int64_t batch = quotient(line, p.lines.padded_rows),
                  row = line - batch * p.lines.padded_rows;
    hri_tally tally = {};
    if (batch < shape.batch && row < shape.rows)
        for (int64_t slice = 0; slice < p.slices; slice++)
            merge(tally, p.tallies[(slice * shape.batch + batch) * shape.rows + row]);

    const double length = sqrt(tally.squares), log_mean = log_of_mean(tally);
    int top;
    frexp(length, &top);
    if (batch < shape.batch)
        p.tops[line] = top;
    const double smallness = exp2(-log_mean);
    double found[HRI_SURVEY_FIELDS];
    found[HRI_SURVEY_LENGTH] = length;
    found[HRI_SURVEY_SMALLNESS] = smallness;
    found[HRI_SURVEY_COARSENESS] = ldexp(smallness, top);
    found[HRI_SURVEY_BULK] = tally.sum * smallness;
    found[HRI_SURVEY_DEPTH] = log2((double)__uint_as_float(tally.peak)) - log_mean;
    found[HRI_SURVEY_NORMALS] = tally.normals;
    found[HRI_SURVEY_ZEROS] = (double)(shape.cols * (is_complex<SRC> ? 2 : 1) - tally.normals);
#pragma unroll
    for (int i = 0; i < HRI_SURVEY_FIELDS; i++)
        fold(p.survey + i, tally.peak ? found[i] : 0);
}
