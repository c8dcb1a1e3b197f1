// The gradient's derivative in one pass, with no atomics, so that it always gives the same bits.
//
// A thread walks down one or two columns of a strip, and one row beyond it at either end. In each
// row it computes the slopes again, pulls the three incoming derivatives back to them, and adds
// them to running sums for the rows above and below. When a row's sums are whole, neighbouring
// lanes swap their shares by shuffles. Interleaved pixels then pass through shared memory, so that
// a warp's stores are adjacent. With more than 4 channels, a thread writes 4 of them but must read
// them all.
#include "ops/gradient/kernels/gradient_rows.cuh"

#include "ops/gradient/kernels/adjoint.h"

constexpr int written = channels ? channels : HRI_GRADIENT_CHANNELS;
constexpr int summed = COMBINE == HRI_LUMA ? 1 : written;
constexpr int warps = HRI_BLOCK / HRI_WARP;
constexpr int strip_cols = HRI_ADJOINT_LANES * pixels;
constexpr pace loads = WIDE ? TWO_LATE : pixels > 1 && planes == 3 ? ONE_AHEAD : TWO_AHEAD;
constexpr int lead = layout == HRI_INTERLEAVED && !WIDE && !IN_DOUBLE ? 2 : 0;

// The derivatives of the slopes in one row, or their running sums.
struct pulled_row {
    hri_slope at[pixels][summed];
};

struct incoming {
    raw_pack at[3];
};

HRI_INLINE incoming fetch_incoming(const hri_gradient_arguments &p, spot<SRC> (&from)[3],
                                   bool moves, bool leads) {
    incoming d;
#pragma unroll
    for (int i = 0; i < 3; i++) {
        from[i] += moves * (offset)p.out[i].row_stride;
        d.at[i] = *(const raw_pack *)address<SRC>(p.out[i], from[i]);
        if (leads)
            prefetch(address<SRC>(p.out[i], from[i] + lead * (offset)p.out[i].row_stride));
    }
    return d;
}

template <class Slopes>
HRI_INLINE pulled_row pull_row(const hri_gradient_arguments &p, const incoming &d,
                               offset first_channel, bool inside, Slopes slopes_at) {
    pulled_row row;
#pragma unroll
    for (int x = 0; x < pixels; x++) {
        const blended b = blend(p, [&](offset c) { return slopes_at(x, c); });
        const hri_blend pull =
            hri_blend_pull(COMBINE, b.scaling, b.blend,
                           {biased(d.at[0], x), biased(d.at[1], x), biased(d.at[2], x)});
#pragma unroll
        for (int i = 0; i < summed; i++) {
            const offset c = channels ? i : least(first_channel + i, (offset)p.channels - 1);
            const slope g = slopes_at(x, c);
            const hri_slope pulled =
                hri_slope_pull(COMBINE, b.scaling, pull, inside && c == b.strongest, g.x, g.y);
            row.at[x][i] = inside || COMBINE != HRI_DIZENZO ? pulled : hri_slope{0, 0};
        }
    }
    return row;
}

// Weighs a row, and adds it to the sums if there are any.
HRI_INLINE pulled_row add(const pulled_row *sums, const pulled_row &row, hri_real for_x,
                          hri_real for_y) {
    pulled_row out;
#pragma unroll
    for (int x = 0; x < pixels; x++) {
#pragma unroll
        for (int i = 0; i < summed; i++) {
            const hri_slope d = row.at[x][i];
            out.at[x][i] = sums ? hri_slope{hri_multiply_add(for_x, d.x, sums->at[x][i].x),
                                            hri_multiply_add(for_y, d.y, sums->at[x][i].y)}
                                : hri_slope{for_x * d.x, for_y * d.y};
        }
    }
    return out;
}

// A lane's place in a row of the result. It stores packs that are `step` apart there, and the
// values for them are `source_step` packs apart among the warp's.
struct writer {
    spot<SRC> to;
    offset step;
    int source, source_step, stores;
};

template <bool Inner>
HRI_INLINE writer writer_at(const hri_gradient_arguments &p, place corner, offset first_channel) {
    const int lane = threadIdx.x % HRI_WARP;
    const int lanes = Inner ? HRI_ADJOINT_LANES
                            : (int)least((offset)p.shape.cols - corner.col, strip_cols) / pixels;
    const spot<SRC> start = spot_of<SRC>(p.d_images, corner);
    if (layout == HRI_INTERLEAVED)
        return {start + lane * pixels, HRI_WARP * pixels, written + lane, HRI_WARP,
                (lanes * written - lane + HRI_WARP - 1) / HRI_WARP};
    const offset step = (offset)p.d_channel_stride;
    return {start + least(lane, lanes - 1) * (offset)p.d_images.col_stride + first_channel * step,
            step, (lane + 1) * written, 1,
            lane < lanes ? (int)least((offset)p.channels - first_channel, written) : 0};
}

HRI_INLINE void write_row(const hri_gradient_arguments &p, writer &w, const pulled_row &sums,
                          const hri_axis_taps (&across)[pixels]) {
    __shared__ group<hri_real> exchange[warps][HRI_WARP * written];
    group<hri_real> *values = exchange[threadIdx.x / HRI_WARP], own[written];
#pragma unroll
    for (int i = 0; i < summed; i++) {
        auto share = [&](int x, hri_real hri_taps::*side) {
            return hri_multiply_add(across[x].difference.*side, sums.at[x][i].x,
                                    across[x].smooth.*side * sums.at[x][i].y);
        };
        const hri_real left = __shfl_up_sync(0xffffffffu, share(pixels - 1, &hri_taps::after), 1),
                       right = __shfl_down_sync(0xffffffffu, share(0, &hri_taps::before), 1);
#pragma unroll
        for (int x = 0; x < pixels; x++) {
            const hri_real total = share(x, &hri_taps::middle) +
                                   (x > 0 ? share(x - 1, &hri_taps::after) : left) +
                                   (x + 1 < pixels ? share(x + 1, &hri_taps::before) : right);
#pragma unroll
            for (int c = i; c < written; c += summed)
                own[(x * written + c) / pixels].at[(x * written + c) % pixels] =
                    COMBINE == HRI_LUMA ? hri_luma_weight(c) * total : total;
        }
    }
#pragma unroll
    for (int i = 0; i < written; i++)
        values[threadIdx.x % HRI_WARP * written + i] = own[i];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < written; i++) {
        if (i < w.stores) {
            const group<hri_real> totals = values[w.source + i * w.source_step];
            group<element<SRC>> out;
#pragma unroll
            for (int x = 0; x < pixels; x++)
                out.at[x] = rounded<SRC>(totals.at[x]);
            *(group<element<SRC>> *)(address<SRC>(p.d_images, w.to) + i * w.step) = out;
        }
    }
    __syncwarp();
    w.to += (offset)p.d_images.row_stride;
}

// `Inner` promises that nothing the warp reads lies beyond the image. Most strips are so, and take
// fewer instructions.
template <bool Inner>
HRI_INLINE void pull_strip(const hri_gradient_arguments &p, place corner, offset first_channel) {
    const offset rows = (offset)p.shape.rows, cols = (offset)p.shape.cols;
    writer w = writer_at<Inner>(p, corner, first_channel);
    // A lane outside the image reads the nearest columns, and contributes zeros.
    const offset wanted = corner.col + ((int)(threadIdx.x % HRI_WARP) - 1) * pixels,
                 x = Inner ? wanted : least(wanted < 0 ? 0 : wanted, cols - pixels);
    hri_axis_taps across[pixels];
#pragma unroll
    for (int i = 0; i < pixels; i++)
        across[i] = hri_taps_at(STENCIL, !Inner && i == 0 && x == 0,
                                !Inner && i == pixels - 1 && x == cols - pixels, p.reflect);
    if (pixels > 1) { // What leaves the image is never written, so these need no registers.
        const hri_axis_taps plain = hri_taps_at(STENCIL, false, false, false);
        across[0].difference.before = plain.difference.before;
        across[0].smooth.before = plain.smooth.before;
        across[pixels - 1].difference.after = plain.difference.after;
        across[pixels - 1].smooth.after = plain.smooth.after;
    }
    const bool at_top = !Inner && corner.row == 0,
               at_bottom = !Inner && corner.row + p.strip_rows >= rows;
    const place top = {corner.image, corner.row - !at_top, x};
    const int count = (int)(least(corner.row + p.strip_rows + 1, rows) - top.row);
    const bool starts_image = !Inner && top.row == 0, ends_image = top.row + count == rows;

    spot<SRC> planes_at[3];
#pragma unroll
    for (int i = 0; i < 3; i++)
        planes_at[i] = spot_of<SRC>(p.out[i], top);
    cursor from = cursor_at(p, top);
    if (Inner && layout == HRI_INTERLEAVED)
        from = {from.body, from.body - channels, from.body + pixels * channels};
    auto fetch_planes = [&](bool moves, bool leads) {
        return fetch_incoming(p, planes_at, moves, leads);
    };
    pulled_row above = {}, level = {};
    int step = 0;
    for_each_row<Inner, loads, lead>(
        p, from, top.row, count, fetch_planes, [&](auto slopes_at, incoming d) {
            const bool is_first = starts_image && step == 0, is_last = !Inner && step == count - 1;
            const pulled_row row = pull_row(p, d, first_channel, x == wanted, slopes_at);
            hri_axis_taps down = hri_taps_at(STENCIL, false, false, false);
            if (is_first || (ends_image && is_last))
                down = hri_taps_at(STENCIL, is_first, ends_image && is_last, p.reflect);
            if (step >= 2 - at_top)
                write_row(p, w, add(&above, row, down.smooth.before, down.difference.before),
                          across);
            above = add(&level, row, down.smooth.middle, down.difference.middle);
            level = add(nullptr, row, down.smooth.after, down.difference.after);
            step++;
        });
    if (at_bottom)
        write_row(p, w, above, across);
}

extern "C" __global__ void __launch_bounds__(HRI_BLOCK, IN_DOUBLE ? 1 : 2)
    run(const HRI_GRID_CONSTANT hri_gradient_arguments p) {
    const offset groups = channels ? 1 : (offset)hri_ceil_div(p.channels, written);
    const offset warp = (offset)blockIdx.x * warps + threadIdx.x / HRI_WARP;
    const place corner = corner_of(p, warp / groups, strip_cols);
    if (corner.image >= (offset)p.shape.batch)
        return;
    const offset first_channel = warp % groups * written;
    if (channels && corner.col > 0 && corner.col + strip_cols + pixels < (offset)p.shape.cols &&
        corner.row > 1 && corner.row + p.strip_rows + 4 <= (offset)p.shape.rows)
        pull_strip<true>(p, corner, first_channel);
    else
        pull_strip<false>(p, corner, first_channel);
}
