/* Checks the launches that loaded host code makes. _compile/support/runtime_shim.c calls these. On
 * a thread that is not inside hri_host_call, a launch is only given its extents. */
#pragma once

#include "call/bounds.h"

/* The shim fills the first part, and declares it again. */
typedef struct hri_intercepted {
    hri_program *program;
    hri_user_kernel *_Atomic *known; /* where its kernel is remembered, if it is registered */
    const char *symbol;
    unsigned grid[3], block[3];
    size_t shared;
    void *stream, **values;
    bool is_plain; /* neither cooperative nor with attributes */
    bool is_graph_node;

    _Alignas(16) hri_user_kernel *kernel;
    hri_bounds bounds;
} hri_intercepted;

_Static_assert(sizeof(hri_intercepted) - offsetof(hri_intercepted, kernel) <= 4096,
               "the shim's room");

/* Whether the shim should make the launch, with the `values` that this leaves, and then end it.
 * Otherwise it returns `*error`. A refused launch looks successful, so that host code that exits on
 * an error returns instead, and the call raises. */
HRI_EXPORT bool hri_intercept_launch(hri_intercepted *launch, int *error);

/* Takes the CUDA runtime's error, or NULLs. In checked mode this waits for the launch. */
HRI_EXPORT void hri_intercept_end(hri_intercepted *launch, const char *error_name,
                                  const char *error_text);

/* Reports that a capture has begun, which `end` would finish if the call is abandoned; or, with no
 * `end`, that it is over. */
HRI_EXPORT void hri_intercept_capture(void *stream, int (*end)(void *stream, void **graph));
