/* What the lanes of a warp compute together. Each gives slot 0, and gets it. */
#pragma once

#include "thread.h"

#define HR_COLLECTIVE static __attribute__((unused)) void
#define HR_EACH_LANE(lane, x)                                                \
    for (uint32_t lane##_left = (x)->lanes, lane;                            \
         lane##_left && (lane = (uint32_t)__builtin_ctz(lane##_left), true); \
         lane##_left &= lane##_left - 1)

typedef enum hr_shuffle_mode { HR_UP, HR_DOWN, HR_BFLY, HR_IDX } hr_shuffle_mode;

/* The lane to read, or -1 if that is out of range. */
HR_INLINE int hr_source_lane(hr_shuffle_mode mode, int lane, uint32_t step, uint32_t limits) {
    const int by = step & 31, segment = limits >> 8 & 31, first = lane & segment;
    const int limit = first | (limits & 31 & ~segment);
    const int source = mode == HR_UP     ? lane - by
                       : mode == HR_DOWN ? lane + by
                       : mode == HR_BFLY ? lane ^ by
                                         : first | (by & ~segment);
    return (mode == HR_UP ? source >= limit : source <= limit) ? source : -1;
}

/* Slot 1 is from hr_source_lane. A lane that takes no part has no defined value, and gives 0. */
HR_COLLECTIVE hr_shuffle(hr_exchange *x) {
    HR_EACH_LANE(lane, x) {
        const bool is_in_range = (int)x->in[1][lane] >= 0;
        const uint32_t source = is_in_range ? (uint32_t)x->in[1][lane] : lane;
        x->out[0][lane] = x->lanes >> source & 1 ? x->in[0][source] : 0;
        x->out[1][lane] = is_in_range;
    }
}

/* Slot 1 gets the lanes that took part, here and in hr_match. */
HR_COLLECTIVE hr_ballot(hr_exchange *x) {
    uint32_t votes = 0;
    HR_EACH_LANE(lane, x) votes |= (uint32_t)(x->in[0][lane] != 0) << lane;
    HR_EACH_LANE(lane, x) x->out[0][lane] = votes, x->out[1][lane] = x->lanes;
}

HR_COLLECTIVE hr_match(hr_exchange *x) {
    HR_EACH_LANE(lane, x) {
        uint32_t equals = 0;
        HR_EACH_LANE(other, x) equals |= (uint32_t)(x->in[0][other] == x->in[0][lane]) << other;
        x->out[0][lane] = equals;
        x->out[1][lane] = x->lanes;
    }
}

/* `combined` is an expression of `all` and `one`. */
#define HR_REDUCTION(name, type, combined)                        \
    HR_COLLECTIVE name(hr_exchange *x) {                          \
        const uint32_t first = (uint32_t)__builtin_ctz(x->lanes); \
        type all = (type)x->in[0][first];                         \
        HR_EACH_LANE(lane, x) {                                   \
            const type one = (type)x->in[0][lane];                \
            all = lane == first ? all : (combined);               \
        }                                                         \
        HR_EACH_LANE(lane, x) x->out[0][lane] = (uint32_t)all;    \
    }
