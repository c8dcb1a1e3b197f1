// Element types, and how a result is rounded into one.
#pragma once

#include "core/rounding.h"
#include "core/type_list.h"
#include "cuda/kernels/arguments.h"
#include "cuda/kernels/intrinsics.cuh"

struct boolean {
    uint8_t byte;
};
struct float16 {
    uint16_t bits;
};
struct bfloat16 {
    uint16_t bits;
};
template <class Part> struct complex { Part real, imag; };

// `type` is what memory holds. `word` is the unsigned type that an integer's arithmetic wraps in.
template <class Type, class Word = void> struct stored_as {
    using type = Type;
    using word = Word;
};
template <int Code> struct element_of;
template <> struct element_of<HRI_BOOL> : stored_as<boolean> {};
template <> struct element_of<HRI_INT8> : stored_as<int8_t, uint32_t> {};
template <> struct element_of<HRI_UINT8> : stored_as<uint8_t, uint32_t> {};
template <> struct element_of<HRI_INT16> : stored_as<int16_t, uint32_t> {};
template <> struct element_of<HRI_UINT16> : stored_as<uint16_t, uint32_t> {};
template <> struct element_of<HRI_INT32> : stored_as<int32_t, uint32_t> {};
template <> struct element_of<HRI_UINT32> : stored_as<uint32_t, uint32_t> {};
template <> struct element_of<HRI_INT64> : stored_as<int64_t, uint64_t> {};
template <> struct element_of<HRI_UINT64> : stored_as<uint64_t, uint64_t> {};
template <> struct element_of<HRI_INT128> : stored_as<hri_int128, hri_uint128> {};
template <> struct element_of<HRI_FLOAT16> : stored_as<float16> {};
template <> struct element_of<HRI_BFLOAT16> : stored_as<bfloat16> {};
template <> struct element_of<HRI_FLOAT32> : stored_as<float> {};
template <> struct element_of<HRI_FLOAT64> : stored_as<double> {};
template <> struct element_of<HRI_COMPLEX64> : stored_as<complex<float>> {};
template <> struct element_of<HRI_COMPLEX128> : stored_as<complex<double>> {};

template <int Code> using element = typename element_of<Code>::type;
template <int Code> using word = typename element_of<Code>::word;
template <int Code> constexpr bool is_integer = Code <= HRI_UINT64 || Code == HRI_INT128;
template <int Code> constexpr bool is_complex = Code == HRI_COMPLEX64 || Code == HRI_COMPLEX128;

template <int Code>
HRI_INLINE element<Code> *address(const hri_view &view, int64_t batch, int64_t row, int64_t col) {
    return (element<Code> *)view.data +
           (batch * view.batch_stride + row * view.row_stride + col * view.col_stride);
}

// Adjacent values that move together, and so must be aligned together.
template <class T, int Count> struct alignas(Count * sizeof(T) < 16 ? Count * sizeof(T) : 16) pack {
    T at[Count];
};

// The element as a built-in number.
template <class T> HRI_INLINE T value(T x) {
    return x;
}
HRI_INLINE int32_t value(boolean x) {
    return x.byte != 0;
}
HRI_INLINE float value(float16 x) {
    return half_bits_to_float(x.bits);
}
HRI_INLINE float value(bfloat16 x) {
    return __uint_as_float((uint32_t)x.bits << 16);
}

// Rounds a float or a double, once.
template <int Code, class Real> HRI_INLINE element<Code> rounded(Real x) {
    if constexpr (Code == HRI_FLOAT16 || Code == HRI_BFLOAT16) {
        float narrow = sizeof x == sizeof narrow ? (float)x : hri_double_to_odd_float(x);
        return {Code == HRI_FLOAT16 ? float_to_half_bits(narrow) : float_to_bfloat_bits(narrow)};
    } else if constexpr (is_complex<Code>) {
        return {(decltype(element<Code>::real))x, 0};
    } else {
        return (element<Code>)x;
    }
}
