/* The least and greatest value of a register in a block. An overflow clears `fits`. */
#pragma once

#include "thread.h"

typedef struct hr_span {
    int64_t low, high;
} hr_span;

HR_INLINE hr_span hr_only(int64_t value) {
    return (hr_span){value, value};
}

HR_INLINE hr_span hr_least(hr_span a, hr_span b) {
    return (hr_span){a.low < b.low ? a.low : b.low, a.high < b.high ? a.high : b.high};
}

HR_INLINE hr_span hr_greatest(hr_span a, hr_span b) {
    return (hr_span){a.low > b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

HR_INLINE hr_span hr_sum(hr_span a, hr_span b, bool *fits) {
    hr_span sum;
    *fits &= !__builtin_add_overflow(a.low, b.low, &sum.low);
    *fits &= !__builtin_add_overflow(a.high, b.high, &sum.high);
    return sum;
}

HR_INLINE hr_span hr_difference(hr_span a, hr_span b, bool *fits) {
    hr_span difference;
    *fits &= !__builtin_sub_overflow(a.low, b.high, &difference.low);
    *fits &= !__builtin_sub_overflow(a.high, b.low, &difference.high);
    return difference;
}

HR_INLINE hr_span hr_scaled(hr_span a, int64_t factor, bool *fits) {
    int64_t one, other;
    *fits &= !__builtin_mul_overflow(a.low, factor, &one);
    *fits &= !__builtin_mul_overflow(a.high, factor, &other);
    return factor < 0 ? (hr_span){other, one} : (hr_span){one, other};
}

HR_INLINE hr_span hr_product(hr_span a, hr_span b, bool *fits) {
    const hr_span one = hr_scaled(a, b.low, fits), other = hr_scaled(a, b.high, fits);
    return (hr_span){hr_least(one, other).low, hr_greatest(one, other).high};
}
