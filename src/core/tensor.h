/* A validated array, and what can be learnt from its layout alone. */
#pragma once

#include "core/portable.h"
#include "core/types.h"

#define HRI_HOST (-1)
/* In place of a GPU's ordinal, where nothing has yet said where work is to run. */
#define HRI_UNCHOSEN (-2)

typedef struct hri_tensor {
    char *data; /* element [0, 0, ...] */
    hri_type type;
    int gpu; /* or HRI_HOST */
    int rank;
    int64_t shape[HR_MAX_RANK];
    int64_t strides[HR_MAX_RANK]; /* in elements; 0 on an axis of length 1 */
} hri_tensor;

/* Validates a user's array, which messages call `name`. Afterwards no offset can overflow. */
HRI_EXPORT hr_status hri_tensor_from_array(const hr_array *array, const char *name,
                                           hri_tensor *tensor);

static inline int64_t hri_tensor_count(const hri_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= tensor->shape[axis];
    return count;
}

/* `*to = *from`, but for the unused axes, which are most of its bytes. */
static inline void hri_tensor_assign(hri_tensor *to, const hri_tensor *from) {
    enum { USUAL_RANK = 4 }; /* a copy of a fixed size takes no call */
    if (from->rank > USUAL_RANK) {
        *to = *from;
        return;
    }
    memcpy(to, from, offsetof(hri_tensor, shape) + USUAL_RANK * sizeof *to->shape);
    memcpy(to->strides, from->strides, USUAL_RANK * sizeof *to->strides);
}

/* Gives `tensor` dense C-order strides. */
void hri_tensor_make_dense(hri_tensor *tensor);
HRI_EXPORT bool hri_tensor_is_dense(const hri_tensor *tensor);

/* Makes `dense` a gapless tensor of `tensor`'s shape and axis order, with no data yet.
 * Broadcast axes stay broadcast. Returns the bytes that it needs. */
int64_t hri_tensor_compact_like(const hri_tensor *tensor, hri_tensor *dense);

/* Rewrites two tensors of one shape so that they pair the same elements with the fewest axes (at
 * least one), ordered by `lead`'s strides, largest first. Axes that both broadcast are dropped. */
void hri_tensor_simplify_pair(hri_tensor *lead, hri_tensor *other);

/* Keeps `length` positions of `axis`, from `start`. */
void hri_tensor_narrow(hri_tensor *tensor, int axis, int64_t start, int64_t length);

/* The lowest byte that a non-empty tensor touches, and one past the highest. */
HRI_EXPORT void hri_tensor_extent(const hri_tensor *tensor, char **begin, char **end);

/* "(2, 3)", for messages. Use it as hri_shape_text(...).text within one expression. */
typedef struct hri_text {
    char text[256];
} hri_text;
HRI_EXPORT hri_text hri_shape_text(int rank, const int64_t *shape);
