/* float16 and bfloat16 conversions, which round to nearest even. */
#ifndef FAKE_NARROW_H
#define FAKE_NARROW_H

static inline unsigned fake_float_bits(float value) {
    unsigned bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float fake_bits_float(unsigned bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

/* Drops the low `count` bits. */
static inline unsigned fake_round_off(unsigned bits, int count) {
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static inline float fake_half_to_float(unsigned short half) {
    unsigned sign = (half & 0x8000U) << 16, rest = (half & 0x7fffU) << 13;
    if ((half & 0x7c00) == 0x7c00)
        return fake_bits_float(sign | 0x7f800000 | rest);
    return fake_bits_float(sign | rest) * 0x1p112F;
}

static inline unsigned short fake_float_to_half(float value) {
    unsigned sign = fake_float_bits(value) >> 16 & 0x8000;
    float size = __builtin_fabsf(value);
    if (__builtin_isnan(value))
        return 0x7fff;
    if (size >= 0x1p16F)
        return (unsigned short)(sign | 0x7c00);
    if (size < 0x1p-14F) /* the sum's last place is that of a subnormal half */
        return (unsigned short)(sign | (fake_float_bits(size + 0.5F) - fake_float_bits(0.5F)));
    return (unsigned short)(sign | fake_round_off(fake_float_bits(size * 0x1p-112F), 13));
}

static inline unsigned short fake_float_to_bfloat(float value) {
    return (unsigned short)(__builtin_isnan(value) ? 0x7fff
                                                   : fake_round_off(fake_float_bits(value), 16));
}

#endif
