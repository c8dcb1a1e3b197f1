// Reduces elements of type SRC to their residues by MODULI moduli, laid out along k for cuBLAS.
// A line of floats is first scaled until its length is just under 2^BITS, and rounded to integers.
//
// The remainders are taken in float32, where they are exact, and twice as quick as in integers.
#include "ops/matmul/kernels/lines.cuh"
#include "ops/matmul/kernels/moduli.cuh"

constexpr int products = is_complex<SRC> ? HRI_COMPLEX_PRODUCTS : 1;

// Adding this rounds a float of less than 2^22 to an integer, and leaves that in the low bits.
constexpr float rounder = 0x1.8p23f;

// An integer is low + middle * 2^21 + high * 2^35. Only the first has more than 14 bits, so each
// times its weight's residue has at most 21.
struct pieces {
    float low, middle, high;
};

HRI_INLINE pieces pieces_of(int64_t x) {
    const float low = (float)((int32_t)x & 0x1fffff);
    if (BITS <= 35)
        return {low, (float)(int32_t)(x >> 21), 0};
    return {low, (float)((int32_t)(x >> 21) & 0x3fff), (float)(int32_t)(x >> 35)};
}

constexpr float residue_of_power(int shift, int m) {
    return (float)((((int64_t)1 << shift) + m / 2) % m - m / 2);
}

// The remainder nearest to zero. Up to 3 * 2^21, the quotient is off by less than 1 / 2M, and so
// rounds the right way. Only 256 can leave 128, whose low byte is that of -128.
template <int M> HRI_INLINE float nearest_remainder(float x) {
    constexpr float inverse = 1.0f / M;
    return fmaf(fmaf(x, inverse, rounder) - rounder, -M, x);
}

template <int M> HRI_INLINE float residue(const pieces &x) {
    constexpr float middle = residue_of_power(21, M), high = residue_of_power(35, M);
    const float folded = fmaf(x.middle, middle, x.low);
    return nearest_remainder<M>(BITS <= 35 ? folded : fmaf(x.high, high, folded));
}

HRI_INLINE uint32_t packed(const float (&residues)[per_lane]) {
    auto pair = [&](int i) {
        return __byte_perm(__float_as_uint(residues[i] + rounder),
                           __float_as_uint(residues[i + 1] + rounder), 0x40);
    };
    return __byte_perm(pair(0), pair(2), 0x5410);
}

HRI_INLINE pieces scaled(float x, double scale) {
    return pieces_of(__double2ll_rn(x * scale));
}

template <class Number>
HRI_INLINE void store_run(const hri_reduce_arguments &p, int64_t line, int64_t col,
                          const Number (&values)[per_lane]) {
    if (col >= p.lines.padded_cols)
        return;
    const double scale = is_integer<SRC> ? 1 : power_of_two(BITS - p.tops[line]);
    pieces real[per_lane], imag[per_lane];
#pragma unroll
    for (int i = 0; i < per_lane; i++) {
        if constexpr (is_integer<SRC>) {
            real[i] = pieces_of(values[i]);
        } else if constexpr (is_complex<SRC>) {
            real[i] = scaled(values[i].real, scale);
            imag[i] = scaled(values[i].imag, p.conjugates ? -scale : scale);
        } else {
            real[i] = scaled(values[i], scale);
        }
    }
    int8_t *to = p.lines.digits + line * (MODULI * products) * p.lines.padded_cols + col;
    for_each_modulus([&](auto m) {
        constexpr int M = decltype(m)::value;
        float residues[HRI_COMPLEX_PRODUCTS][per_lane];
#pragma unroll
        for (int i = 0; i < per_lane; i++) {
            residues[0][i] = residue<M>(real[i]);
            if (is_complex<SRC>) {
                residues[1][i] = residue<M>(imag[i]);
                residues[2][i] = nearest_remainder<M>(residues[0][i] + residues[1][i]);
            }
        }
#pragma unroll
        for (int i = 0; i < products; i++, to += p.lines.padded_cols)
            *(uint32_t *)to = packed(residues[i]);
    });
}

extern "C" __global__ void __launch_bounds__(HRI_BLOCK, is_complex<SRC> ? 2 : 3)
    run(const HRI_GRID_CONSTANT hri_reduce_arguments p) {
    using number = decltype(value(element<SRC>{}));
    for_each_run(
        p.lines, number{}, [](element<SRC> x) { return value(x); },
        [&](int64_t line, int64_t col, const number(&values)[per_lane]) {
            store_run(p, line, col, values);
        });
}
