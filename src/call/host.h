/* Calls a host function, of the user's own or of a library. */
#pragma once

#include "fault/guard/guard.h"

/* Runs the function, with call->gpu current unless that is HRI_HOST. What it queues on the default
 * stream is ordered with call->stream, both ways. Returns the first failure inside it. */
HRI_EXPORT hr_status hri_host_call(hri_call *call, const hri_host_function *function);

/* Whether the code may queue work on the default stream that is not ordered as it happens. An
 * extension's launches are ordered one by one. `program` may be NULL. */
static inline bool hri_may_use_default_stream(const hri_call *call, const hri_program *program) {
    return !(call->rules && program && program->only_launches);
}

/* A host function that is running. */
typedef struct hri_frame {
    struct hri_frame *outer;
    hri_call *call;
    hri_program *program;
    const struct hri_device *device; /* where its launches run */
    bool capturing;
    bool used_other_stream; /* it launched on neither the call's stream nor a default one */
    int host_memory_gpu;    /* the GPU of a launch that uses host memory, or HRI_HOST */
    hri_outcome outcome;    /* what the call will raise */
} hri_frame;

/* This thread's innermost frame, or NULL. */
HRI_EXPORT hri_frame *hri_frame_current(void);
