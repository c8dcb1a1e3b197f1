// The colour gradient in one pass, from images of type SRC, with no shared memory.
//
// A thread walks down a strip of rows and keeps the last three in registers, so each row is read
// about once. Where it can, it takes 4 adjacent PIXELS with aligned loads and stores, and the pixel
// on either side comes from the L1 cache, where its neighbour's load has put it. Otherwise it takes
// one column. Rows of another width can still be taken by fours with a SKEW: see cuda/launch.c.
#include "ops/gradient/kernels/gradient_rows.cuh"

// As many blocks at once, and as many loads under way, as fit without spilling registers.
constexpr int blocks = pixels > 1 && channels == 1
                           ? 3
                           : (pixels == 1 ? 4 : 2) / (IN_DOUBLE || planes > 3 ? 2 : 1);

constexpr pace pace_that_fits() {
    if (skew && (SRC == HRI_FLOAT32 || reach > 2) && planes > 1)
        return ONE_AHEAD;
    if (pixels == 1 && WIDE && SRC == HRI_BFLOAT16 && planes == 3)
        return ONE_AHEAD;
    if (pixels == 1)
        return IN_DOUBLE || planes == 3 ? TWO_LATE : TWO_AHEAD;
    const bool is_heavy = COMBINE == HRI_DIZENZO || (SRC == HRI_FLOAT32 && STENCIL != HRI_CENTRAL);
    if (planes == 3 && is_heavy)
        return WIDE ? TWO_LATE : ONE_AHEAD;
    return TWO_AHEAD;
}

constexpr pace loads = pace_that_fits();
// Threads with float32 images have enough bytes under way without it.
constexpr int lead =
    layout == HRI_INTERLEAVED && (IN_DOUBLE || (pixels > 1 && SRC != HRI_FLOAT32)) ? 4 : 0;
constexpr bool picks_a_float = COMBINE != HRI_DIZENZO && !IN_DOUBLE && channels;

// Scaling changes no result while the greatest strength lies between these, or where all is flat.
constexpr float least_unscaled = 0x1p-90f, most_unscaled = 0x1p126f;

// The result of hri_blend_finish, by short cuts where there are any.
template <class Slopes>
HRI_INLINE hri_pixel_gradient gradient_of(const hri_gradient_arguments &p, Slopes slope_of) {
    if (picks_a_float && needs_scaling) {
        slope best = {};
        uint32_t most = 0, any = 0; // As bits, strengths keep their order, and NaN is the greatest.
#pragma unroll
        for (int c = 0; c < planes; c++) {
            const slope s = slope_of(c);
            const uint32_t strength = __float_as_uint(s.x * s.x + s.y * s.y);
            best = c == 0 || strength > most ? s : best;
            most = max(most, strength);
        }
        if (most >= __float_as_uint(least_unscaled) && most <= __float_as_uint(most_unscaled))
            return {best.x, best.y, ordinary_root(__uint_as_float(most))};
#pragma unroll
        for (int c = 0; c < planes; c++)
            any |= __float_as_uint(slope_of(c).x) | __float_as_uint(slope_of(c).y);
        if (any << 1 == 0)
            return {best.x, best.y, 0};
    }
    const blended b = blend(p, slope_of);
    // The branch in sqrtf keeps late loads together. Integer images have no registers for it.
    if (!picks_a_float || (loads == TWO_LATE && SRC == HRI_FLOAT16))
        return hri_blend_finish(COMBINE, b.scaling, b.blend);
    // A strength is never tiny. It is its own root if it is 0, infinite or NaN.
    const float root = ordinary_root(b.blend.z);
    return {b.blend.x, b.blend.y, (root == root ? root : b.blend.z) * b.scaling.up};
}

// Stores a thread's pixels, and moves `to` down a row.
template <class Slopes>
HRI_INLINE void store(const hri_gradient_arguments &p, spot<result> (&to)[3], Slopes slopes_at) {
    group<element<result>> out[3];
#pragma unroll
    for (int x = 0; x < pixels; x++) {
        const hri_pixel_gradient g = gradient_of(p, [&](offset c) { return slopes_at(x, c); });
        out[0].at[x] = rounded<result>(g.ix);
        out[1].at[x] = rounded<result>(g.iy);
        out[2].at[x] = rounded<result>(g.magnitude);
    }
#pragma unroll
    for (int i = 0; i < 3; i++) {
        *(group<element<result>> *)address<result>(p.out[i], to[i]) = out[i];
        to[i] += (offset)p.out[i].row_stride;
    }
}

// The two side columns come first, and then the rows. Past those, the image is beyond the batch.
HRI_INLINE place frame_pixel(const hri_gradient_arguments &p, offset index) {
    const offset batch = (offset)p.shape.batch, rows = (offset)p.shape.rows,
                 cols = (offset)p.shape.cols;
    if (index < 2 * batch * rows) {
        const offset image = divided(index / 2, rows);
        return {image, index / 2 - image * rows, index % 2 * (cols - 1)};
    }
    index -= 2 * batch * rows;
    const offset line = divided(index, cols), col = index - line * cols,
                 edge = line - HRI_FRAME_EXTRA_ROWS;
    if (edge >= 0)
        return {edge / 2, edge % 2 * (rows - 1), col};
    return line == 0 ? place{0, 1, col} : place{batch - 1, rows - 1 - line, col};
}

extern "C" __global__ void __launch_bounds__(HRI_BLOCK, blocks)
    run(const HRI_GRID_CONSTANT hri_gradient_arguments p) {
    // Even one thread for each pixel of the largest GPU's memory fits one grid.
    const offset index = (offset)blockIdx.x * blockDim.x + threadIdx.x;
    const place corner =
        pixels == 1 && p.frame ? frame_pixel(p, index) : corner_of(p, index, pixels);
    if (corner.image >= (offset)p.shape.batch)
        return;
    spot<result> to[3];
#pragma unroll
    for (int i = 0; i < 3; i++)
        to[i] = spot_of<result>(p.out[i], corner);
    const int count = (int)least(p.strip_rows, (offset)p.shape.rows - corner.row);
    for_each_row<false, loads, lead>(
        p, cursor_at(p, corner), corner.row, count, [](bool, bool) { return 0; },
        [&](auto slopes_at, int) { store(p, to, slopes_at); });
}
