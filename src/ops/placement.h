/* Where an operator computes, and how operands that cannot be used where they are get there. */
#pragma once

#include "cuda/backend.h"

#define HRI_MAX_OPERANDS 5

/* Copies the caller's options, of whatever release, over this release's defaults. */
hr_status hri_read_options(const hr_options *given, hr_options *options);

/* An operator's arrays: first its inputs, then its outputs. */
typedef struct hri_operands {
    int inputs, count;
    const char *const *names;
    bool reads_outputs;
    bool apart; /* it is known that no output overlaps another operand */
    hri_tensor tensors[HRI_MAX_OPERANDS];
    int home; /* the GPU of those in device memory, or HRI_HOST */
    /* Stand-ins: tensors[i] is a copy that this call owns, and originals[i] is the caller's. */
    bool copied[HRI_MAX_OPERANDS];
    hri_tensor originals[HRI_MAX_OPERANDS];
} hri_operands;

/* The GPU that the options and the operands ask for, or HRI_HOST. Every named GPU must exist. */
hr_status hri_choose_gpu(const hri_operands *operands, const hr_options *options, int *gpu);

/* Stands a host copy in for each operand on a GPU other than the target's, and a copy for each
 * input that an output overlaps. What the copies take on the GPU comes off the target's
 * memory_limit. */
hr_status hri_operands_place(hri_operands *operands, const hr_options *options, hri_target *target);

/* Due after hri_operands_place, whatever its status: copies outputs back if `status` is HR_OK, and
 * frees the stand-ins. */
hr_status hri_operands_restore(hri_operands *operands, const hr_options *options, hr_status status);

/* Refuses an output whose shape is not the result's. */
hr_status hri_check_shape(const hri_tensor *out, const char *name, const hri_tensor *result);
