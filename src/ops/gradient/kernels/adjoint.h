/* The gradient's derivative for one pixel, shared by the CPU and GPU back ends.
 *
 * A loss's derivatives with respect to (ix, iy, magnitude) are first pulled back through the blend
 * to each channel's slope, and those are then spread over the pixels that the stencil read. */
#pragma once

#include "ops/gradient/kernels/math.h"
#ifdef __CUDA_ARCH__
#include "cuda/kernels/intrinsics.cuh"
#endif

/* a / sqrt(b), where b is not denormal. A GPU takes a tenth of the instructions for it with an
 * error of 2 ulp. */
HRI_INLINE hri_real hri_over_root(hri_real a, hri_real b) {
#if defined(__CUDA_ARCH__) && !HRI_GRADIENT_DOUBLE
    return a * rough_inverse_root(b);
#else
    return a / HRI_SQRT(b);
#endif
}

/* For Di Zenzo: a symmetric matrix (xx, yy, xy) that takes each channel's scaled slope to its
 * derivative. Otherwise x and y are the strongest channel's derivative.
 * At zero magnitude the magnitude's derivative is 0, and so is an undefined direction's. */
HRI_INLINE hri_blend hri_blend_pull(int combine, hri_scaling scaling, hri_blend blend,
                                    hri_pixel_gradient d) {
    hri_blend pull;
    if (combine != HRI_DIZENZO) {
        hri_real share = blend.z == 0 ? 0 : hri_over_root(d.magnitude, blend.z);
        pull.x = d.ix + share * (blend.x * scaling.down);
        pull.y = d.iy + share * (blend.y * scaling.down);
        pull.z = 0;
        return pull;
    }
    /* The result is length * v, for the tensor J's main eigenvector v and its normal n. A change dJ
     * lengthens it by v'dJ v / (2 length), and turns it by n'dJ v / gap. */
    const hri_scaling none = {1, 1};
    hri_pixel_gradient w = hri_blend_finish(combine, none, blend);
    hri_real inverse = w.magnitude == 0 ? 0 : 1 / w.magnitude, vx = w.ix * inverse,
             vy = w.iy * inverse;
    hri_real gap = hri_eigenvalue_gap(blend);
    hri_real stretch = (d.ix * vx + d.iy * vy + d.magnitude) * inverse;
    hri_real turn = gap == 0 ? 0 : (d.iy * vx - d.ix * vy) * w.magnitude / gap;
    pull.x = stretch * vx * vx - 2 * turn * vx * vy;
    pull.y = stretch * vy * vy + 2 * turn * vx * vy;
    pull.z = stretch * vx * vy + turn * (vx * vx - vy * vy);
    return pull;
}

typedef struct hri_slope {
    hri_real x, y;
} hri_slope;

/* The derivative with respect to one channel's slope g. */
HRI_INLINE hri_slope hri_slope_pull(int combine, hri_scaling scaling, hri_blend pull,
                                    bool strongest, hri_real gx, hri_real gy) {
    hri_real x = gx * scaling.down, y = gy * scaling.down;
    hri_slope d;
    d.x = combine == HRI_DIZENZO ? pull.x * x + pull.z * y : strongest ? pull.x : 0;
    d.y = combine == HRI_DIZENZO ? pull.z * x + pull.y * y : strongest ? pull.y : 0;
    return d;
}

/* The weights with which a position's stencil reads itself and its two neighbours along one axis.
 */
typedef struct hri_taps {
    hri_real before, middle, after;
} hri_taps;

typedef struct hri_axis_taps {
    hri_taps difference, smooth;
} hri_axis_taps;

/* At an end, the weight of the missing neighbour moves to the position that stands in for it. */
HRI_INLINE hri_taps hri_fold_taps(hri_taps taps, bool first, bool last, bool reflect) {
    hri_real before = first ? taps.before : 0, after = last ? taps.after : 0;
    bool mirrored = reflect && !(first && last);
    taps.before += (mirrored ? after : 0) - before;
    taps.after += (mirrored ? before : 0) - after;
    taps.middle += mirrored ? 0 : before + after;
    return taps;
}

HRI_INLINE hri_axis_taps hri_taps_at(int stencil, bool first, bool last, bool reflect) {
    hri_real side = (hri_real)(stencil == HRI_SOBEL ? 1 : stencil == HRI_SCHARR ? 3 : 0);
    hri_real middle = (hri_real)(stencil == HRI_SOBEL ? 2 : stencil == HRI_SCHARR ? 10 : 1);
    hri_taps difference = {-1, 0, 1}, smooth = {side, middle, side};
    hri_axis_taps taps = {hri_fold_taps(difference, first, last, reflect),
                          hri_fold_taps(smooth, first, last, reflect)};
    return taps;
}
