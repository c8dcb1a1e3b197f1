/* Raises what the bounds checks in kernels have reported. */
#pragma once

#include "call/bounds.h"
#include "ext/ext.h"

int hrpy_raise_reports(int gpu, void *stream, bool has_run);

/* For the start of a call and, with `has_run`, its end. A report replaces any error that is set,
 * which it may have caused. `gpu` and `stream` are the call's, if it has them. */
static inline int hrpy_check_reports(int gpu, void *stream, bool has_run) {
    return hri_bounds_may_have_failed() ? hrpy_raise_reports(gpu, stream, has_run) : 0;
}

extern PyMethodDef hrpy_bounds_methods[];
