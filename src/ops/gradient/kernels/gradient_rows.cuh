// How the gradient's two kernels read rows of an image of type SRC, and blend its channels.
// CHANNELS is 1 to 4, or 0 for a count known only at run time, which keeps nothing in registers.
// Unless WIDE is set, 32 bits hold any thread's number, and any offset within an array.
// With a SKEW, the rows are so many pixels longer than the image's own, and have no border. The
// pixel above another then lies SKEW columns to its right.
#pragma once

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/walk.cuh"

#define HRI_GRADIENT_DOUBLE IN_DOUBLE
#include "ops/gradient/kernels/arguments.h"
#include "ops/gradient/kernels/math.h"

constexpr int result = is_integer<SRC> ? HRI_FLOAT32 : SRC;
constexpr int layout = LAYOUT, channels = CHANNELS;
constexpr int pixels = PIXELS;
constexpr int skew = SKEW, reach = 1 + (skew < 0 ? -skew : skew);
constexpr int held = channels ? channels : 1;
constexpr int planes = COMBINE == HRI_LUMA ? 1 : held;
constexpr bool needs_scaling = SRC == HRI_BFLOAT16 || SRC == HRI_FLOAT32 || SRC == HRI_FLOAT64;

using offset = element<(WIDE ? HRI_INT64 : HRI_INT32)>;

struct place {
    offset image, row, col;
};

HRI_INLINE offset divided(offset a, int64_t b) {
    return (offset)(WIDE ? quotient(a, b) : (uint32_t)a / (uint32_t)b);
}

// Where a strip of this width starts. Past the last one, that is in an image beyond the batch.
HRI_INLINE place corner_of(const hri_gradient_arguments &p, offset strip, int width) {
    const offset line = divided(strip, p.strips.cols), image = divided(line, p.strips.rows);
    return {image, (line - image * (offset)p.strips.rows) * p.strip_rows,
            (strip - line * (offset)p.strips.cols) * width};
}

// Where an element is. Offsets are added to it.
#if WIDE
template <int Code> using spot = element<Code> *;

template <int Code> HRI_INLINE spot<Code> spot_of(const hri_view &view, place at) {
    return address<Code>(view, at.image, at.row, at.col);
}

template <int Code> HRI_INLINE element<Code> *address(const hri_view &, spot<Code> at) {
    return at;
}
#else
// It is unsigned, or the compiler would turn it into a pointer, which takes twice the registers.
template <int Code> using spot = uint32_t;

template <int Code> HRI_INLINE spot<Code> spot_of(const hri_view &view, place at) {
    return (uint32_t)(at.image * view.batch_stride + at.row * view.row_stride +
                      at.col * view.col_stride);
}

template <int Code> HRI_INLINE element<Code> *address(const hri_view &view, spot<Code> at) {
    return (element<Code> *)view.data + (offset)at;
}
#endif

HRI_INLINE offset least(offset a, offset b) {
    return a < b ? a : b;
}

// The step from `at` to the position that stands in for its neighbour, as hri_border_index has it.
HRI_INLINE offset step_from(const hri_gradient_arguments &p, offset at, int64_t size, int step) {
    const bool is_inside = step < 0 ? at > 0 : at + 1 < (offset)size;
    return is_inside ? step : p.reflect && (offset)size > 1 ? -step : 0;
}

template <class T> using group = pack<T, pixels>;

// Adjacent narrow elements stay in their words, from which one instruction takes each.
constexpr int per_unit = pixels > 1 && sizeof(element<SRC>) < 4 ? 4 / sizeof(element<SRC>) : 1;
using unit = element<(per_unit > 1 ? HRI_UINT32 : SRC)>;
using raw_pack = pack<unit, pixels / per_unit>;

// An integer is left with this added, which saves converting it. Differences cancel it exactly.
constexpr float bias = is_integer<SRC> ? 0x1p23f : 0;

template <class T> HRI_INLINE hri_real biased(T x) {
    if constexpr (is_integer<SRC>)
        return __uint_as_float(__float_as_uint(bias) | x);
    else
        return value(x);
}

template <class Pack> HRI_INLINE hri_real biased(const Pack &raw, int index) {
    const auto bits = raw.at[index / per_unit];
    const int part = index % per_unit;
    if constexpr (per_unit == 1)
        return biased(bits);
    else if constexpr (is_integer<SRC>)
        return __uint_as_float(__byte_perm(bits, __float_as_uint(bias),
                                           per_unit == 4 ? 0x7440 + part : 0x7410 + 0x22 * part));
    else if constexpr (SRC == HRI_BFLOAT16)
        return __uint_as_float(part ? bits & 0xffff0000 : bits << 16);
    else
        return half_bits_to_float((uint16_t)(bits >> 16 * part));
}

// A thread's part of a row as memory holds it, and as numbers, with `reach` pixels on either
// side. With a skew, those are in the body, which has the neighbouring threads' parts too.
struct raw_row {
    raw_pack body[(skew ? 3 : 1) * held];
    element<SRC> left[held], right[held];
};

struct real_row {
    hri_real at[planes][pixels + 2 * reach];
};

// Where a thread's pixels start in one row, and where its two side pixels are.
struct cursor {
    spot<SRC> body, left, right;
};

HRI_INLINE cursor moved(const cursor &from, offset elements) {
    return {from.body + elements, from.left + elements, from.right + elements};
}

// From row y to the row that stands in for y + step.
HRI_INLINE offset row_offset(const hri_gradient_arguments &p, offset y, int step) {
    return step_from(p, y, p.shape.rows, step) * (offset)p.images.row_stride;
}

HRI_INLINE raw_row fetch(const hri_gradient_arguments &p, const cursor &from) {
    // Constant steps are left to the instructions.
    auto channel = [&](spot<SRC> at, int c, int step) {
        return layout == HRI_INTERLEAVED
                   ? address<SRC>(p.images, at) + c * step
                   : address<SRC>(p.images, at + c * (offset)p.channel_stride);
    };
    raw_row raw = {};
    if (skew) { // The compiler drops the loads that nothing uses.
#pragma unroll
        for (int i = 0; i < (int)(sizeof raw.body / sizeof(raw_pack)); i++)
            raw.body[i] = *(const raw_pack *)channel(from.body, i - held, pixels);
        return raw;
    }
#pragma unroll
    for (int c = 0; c < held; c++) {
        raw.body[c] = *(const raw_pack *)channel(from.body, c, pixels);
        raw.left[c] = *channel(from.left, c, 1);
        raw.right[c] = *channel(from.right, c, 1);
    }
    return raw;
}

HRI_INLINE hri_real sample(const raw_row &raw, int x, int c) {
    if (!skew && (x == 0 || x == pixels + 1))
        return biased(x == 0 ? raw.left[c] : raw.right[c]);
    x += (skew ? pixels : 0) - reach;
    int index = layout == HRI_INTERLEAVED ? x * held + c : c * pixels + x;
    return biased(raw.body[index / pixels], index % pixels);
}

HRI_INLINE real_row widen(const raw_row &raw) {
    real_row out;
#pragma unroll
    for (int x = 0; x < pixels + 2 * reach; x++) {
        auto colour = [&](int c) { return sample(raw, x, c) - bias; };
#pragma unroll
        for (int c = 0; c < planes; c++)
            out.at[c][x] =
                COMBINE == HRI_LUMA ? hri_luma(colour(0), colour(1), colour(2)) : sample(raw, x, c);
    }
    return out;
}

struct slope {
    hri_real x, y;
};

HRI_INLINE slope slope_at(const real_row &above, const real_row &middle, const real_row &below,
                          int c, int x) {
    x += reach - 1;
    const hri_real *u = above.at[c] + x + skew, *m = middle.at[c] + x, *d = below.at[c] + x - skew;
    return {hri_smooth(STENCIL, u[2] - u[0], m[2] - m[0], d[2] - d[0]),
            hri_smooth(STENCIL, d[0] - u[0], d[1] - u[1], d[2] - u[2])};
}

// A wait for one load is a wait for all, so the only way to have two rows under way is to load them
// together. They start either a row ahead of their use or, with fewer registers, just before it.
enum pace { ONE_AHEAD, TWO_AHEAD, TWO_LATE };

// Calls visit(slopes_at, extra) for `count` rows from row y. slopes_at(pixel, channel) is a slope,
// and `extra` is what fetch_extra(moves, leads) has given for that row, after moving down if it
// `moves`. `Inner` promises that the image has three more rows below them.
//
// Unless `Lead` is 0, each row is asked into the L2 cache so many rows before it is loaded. That
// keeps more bytes under way than registers could hold. `leads` says that there is such a row.
template <bool Inner, pace Pace, int Lead, class FetchExtra, class Visit>
HRI_INLINE void for_each_row(const hri_gradient_arguments &p, cursor from, offset y, int count,
                             FetchExtra fetch_extra, Visit visit) {
    const offset stride = (offset)p.images.row_stride;
    if (!channels) {
        for (int done = 0; done < count; done++, y++, from = moved(from, stride)) {
            const offset up = row_offset(p, y, -1), down = row_offset(p, y, 1);
            auto slopes_at = [&](int, offset c) {
                auto row = [&](offset step) {
                    return widen(fetch(p, moved(from, c * (offset)p.channel_stride + step)));
                };
                return slope_at(row(up), row(0), row(down), 0, 0);
            };
            visit(slopes_at, fetch_extra(done > 0, false));
        }
        return;
    }
    // Only the step below the last row can meet the border.
    const offset last_step = skew ? 1 : step_from(p, y + count - 1, p.shape.rows, 1);
    constexpr int burst = Pace == ONE_AHEAD ? 1 : 2;
    raw_row raw[burst];
    decltype(fetch_extra(true, true)) extras[burst];
    auto lead = [&](int rows, bool exists) {
        if (Lead && exists)
            prefetch(address<SRC>(p.images, from.body + rows * stride));
    };
    // Beyond the last row this loads the same one again, which is cheaper than a branch.
    auto fetch_burst = [&](int left, bool is_first) {
#pragma unroll
        for (int i = 0; i < burst; i++, left--) {
            from = moved(from, (Inner || left > 1 ? 1 : left == 1 ? last_step : 0) * stride);
            raw[i] = fetch(p, from);
            lead(Lead, left > Lead + 1);
            extras[i] =
                fetch_extra((i > 0 || !is_first) && (Inner || left > 0), Lead && left > Lead);
        }
    };
    const raw_row first = fetch(p, moved(from, skew ? -stride : row_offset(p, y, -1))),
                  second = fetch(p, from);
#pragma unroll
    for (int row = burst + 1; row <= Lead; row++)
        lead(row, row < count);
    fetch_burst(count, true);
    // Rows take turns in their registers, which saves moving them. One that needs no converting
    // has its turn from the time that it is loaded.
    constexpr int turns = burst == 2 || (SRC == HRI_FLOAT32 && !WIDE) ? 4 : 3;
    real_row rows[turns] = {widen(first), widen(second)};
    for (;;) {
#pragma unroll
        for (int turn = 0; turn < turns; turn++) {
            const real_row &above = rows[turn], &middle = rows[(turn + 1) % turns];
            const real_row &below = rows[(turn + 2) % turns] = widen(raw[turn % burst]);
            const auto extra = extras[turn % burst];
            const bool is_due = turn % burst == burst - 1;
            if (is_due && Pace != TWO_LATE)
                fetch_burst(count - 1, false);
            visit([&](int x, offset c) { return slope_at(above, middle, below, (int)c, x); },
                  extra);
            if (is_due && Pace == TWO_LATE) {
                fetch_burst(count - 1, false);
                asm volatile("" ::: "memory"); // or the compiler would split the pair
            }
            if (--count == 0)
                return;
        }
    }
}

HRI_INLINE cursor cursor_at(const hri_gradient_arguments &p, place at) {
    const spot<SRC> body = spot_of<SRC>(p.images, at);
    const offset stride = (offset)p.images.col_stride, last = pixels - 1;
    return {body, body + step_from(p, at.col, p.shape.cols, -1) * stride,
            body + (last + step_from(p, at.col + last, p.shape.cols, 1)) * stride};
}

struct blended {
    hri_scaling scaling;
    hri_blend blend;
    offset strongest;
};

template <class Slopes> HRI_INLINE blended blend(const hri_gradient_arguments &p, Slopes slope_of) {
    const offset count = channels ? planes : (offset)p.channels;
    hri_scaling scaling = {1, 1};
    if (needs_scaling) {
        hri_real peak = 0;
#pragma unroll(held)
        for (offset c = 0; c < count; c++) {
            slope s = slope_of(c);
            peak = hri_peak(peak, s.x, s.y);
        }
        scaling = hri_scaling_for(peak);
    }
    offset strongest = 0;
    slope s = slope_of(0);
    hri_blend sum = hri_blend_first(COMBINE, scaling, s.x, s.y);
#pragma unroll(held)
    for (offset c = 1; c < count; c++) {
        s = slope_of(c);
        if (hri_is_stronger(hri_blend_first(COMBINE, scaling, s.x, s.y).z, sum.z))
            strongest = c;
        sum = hri_blend_next(COMBINE, scaling, sum, s.x, s.y);
    }
    return {scaling, sum, strongest};
}
