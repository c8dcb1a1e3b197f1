/* Checks the arrays of a call against the parameters that take them. */
#pragma once

#include "core/call.h"

/* An array, as it is offered for a pointer. */
typedef struct hri_offer {
    const hri_tensor *tensor;
    bool read_only;
    bool any_layout; /* the user says that the callee handles its strides */
    bool as_records; /* bytes, whose layout the caller has matched to the target */
} hri_offer;

/* Checks that the array suits a pointer to `target`, stores its address in `slot`, and lists it.
 * `name` must last as long as the call. */
HRI_EXPORT hr_status hri_call_add_array(hri_call *call, const char *name, const hri_ctype *target,
                                        hri_rule rule, hri_offer offer, void *slot);

/* Lists host memory that the caller laid out as `target` itself, and stores its address.
 * `is_table` says that it holds the addresses of a list of arrays. */
HRI_EXPORT hr_status hri_call_add_memory(hri_call *call, const char *name, const hri_ctype *target,
                                         hri_rule rule, void *data, size_t bytes, bool is_table,
                                         void *slot);

/* For a parameter with a typing, once the others are in place. Its own type if none is chosen. */
HRI_EXPORT const hri_ctype *hri_call_chosen_type(const hri_call *call,
                                                 const hri_parameter *parameter);

/* Checks the arrays' order and declared sizes, once every argument is in place. */
HRI_EXPORT hr_status hri_call_check_arrays(const hri_call *call);

/* For code whose kernels run on the CPU: refuses what is on a GPU, and sets call->gpu. */
hr_status hri_call_place_on_cpu(hri_call *call);
