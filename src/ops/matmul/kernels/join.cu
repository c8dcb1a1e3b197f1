// Finds each exact sum from its residues by MODULI moduli, and stores it as type OUT. The operands
// had type SRC, and floats among them were scaled to BITS bits.
//
// By the Chinese remainder theorem, the sum is that of each plane times a weight, less the nearest
// multiple of the moduli's product. A double is close enough to find that multiple, and the
// subtraction may wrap around in 128 bits, since its result fits.
#include "cuda/kernels/walk.cuh"
#include "ops/matmul/kernels/moduli.cuh"
#include "ops/matmul/kernels/store.cuh"

constexpr int products = is_complex<SRC> ? HRI_COMPLEX_PRODUCTS : 1;

constexpr hri_uint128 moduli_product(int count = MODULI) {
    return count ? moduli_product(count - 1) * modulus_at(count - 1) : 1;
}

// It is 1 modulo m, and 0 modulo the others.
constexpr hri_uint128 weight_of(int m) {
    const hri_uint128 others = moduli_product() / m;
    hri_uint128 weight = others;
    while (weight % m != 1)
        weight += others;
    return weight;
}

// The weights are added in words so short that no sum of them overflows.
constexpr int word_bits = 28;
constexpr int words = moduli_product() >> 3 * word_bits ? 4 : 3;

struct weighted {
    hri_uint128 wrapped;
    double rough;

    __device__ weighted operator-(const weighted &other) const {
        return {wrapped - other.wrapped, rough - other.rough};
    }
};

HRI_INLINE weighted weigh(const int32_t (&planes)[MODULI]) {
    int64_t sums[words] = {};
    for_each_modulus([&](auto m) {
        constexpr hri_uint128 weight = weight_of(decltype(m)::value);
#pragma unroll
        for (int i = 0; i < words; i++)
            sums[i] += (int64_t)planes[decltype(m)::index] *
                       (int32_t)((weight >> word_bits * i) % (1 << word_bits));
    });
    weighted total = {};
#pragma unroll
    for (int i = words - 1; i >= 0; i--)
        total = {(total.wrapped << word_bits) + (hri_uint128)sums[i],
                 fma(total.rough, (double)(1 << word_bits), (double)sums[i])};
    return total;
}

HRI_INLINE hri_int128 reduced(const weighted &x) {
    constexpr hri_uint128 whole = moduli_product();
    constexpr double inverse = 1 / ((uint64_t)(whole >> 64) * 0x1p64 + (uint64_t)whole);
    return (hri_int128)(x.wrapped - whole * (hri_uint128)__double2ll_rn(x.rough * inverse));
}

struct loaded {
    int32_t planes[products][MODULI];
    int32_t exponent;
};

HRI_INLINE loaded load(const hri_join_arguments &p, position at) {
    loaded x;
    const int32_t *from = address<HRI_INT32>(p.planes, at.batch, at.row, 0) + at.col;
#pragma unroll
    for (int i = 0; i < MODULI * products; i++, from += p.plane_stride)
        x.planes[i % products][i / products] = *from;
    if (!is_integer<SRC>)
        x.exponent = p.row_tops[at.batch * p.row_tops_stride + at.row] +
                     p.col_tops[at.batch * p.col_tops_stride + at.col] - 2 * BITS;
    return x;
}

template <int Src> HRI_INLINE void store(const hri_output &out, element<OUT> *to, const loaded &x) {
    auto unscaled = [&](const weighted &sum) {
        return hri_exact_to_odd_double(reduced(sum)) * power_of_two(x.exponent);
    };
    const weighted first = weigh(x.planes[0]);
    if constexpr (is_integer<Src>) {
        store_integer<OUT>(out, to, reduced(first));
    } else if constexpr (is_complex<Src>) {
        const weighted second = weigh(x.planes[1]), both = weigh(x.planes[2]);
        store_complex<OUT>(
            out, to, complex<double>{unscaled(first - second), unscaled(both - first - second)});
    } else {
        store_float<OUT>(out, to, unscaled(first));
    }
}

extern "C" __global__ void __launch_bounds__(HRI_BLOCK)
    run(const HRI_GRID_CONSTANT hri_join_arguments p) {
    for_each_element<is_complex<SRC> ? 1 : HRI_SPREAD>(
        p.shape, [&](position at) { return load(p, at); },
        [&](position at, const loaded &x) {
            store<SRC>(p.out, address<OUT>(p.out.view, at.batch, at.row, at.col), x);
        });
}
