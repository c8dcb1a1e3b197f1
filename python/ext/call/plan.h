/* A call that is checked while a framework traces, with stand-ins for its arrays. XLA's threads can
 * then run it on real ones, any number of times. */
#pragma once

#include "ext/call/invoke.h"

/* Gives (what the Overload was made from, the options as bytes, the stand-ins that the call may
 * write, a capsule for keep_plan). */
PyObject *hrpy_plan_new(PyObject *overload, const hrpy_options *options, PyObject *arguments,
                        PyObject *keywords);

/* Runs the plan that was kept under `key`. Each stand-in's `index` is a position in `arrays`.
 * It is called without the GIL, and takes that only to explain a failure. */
hr_status hrpy_plan_run(const int64_t key[2], const hr_array *arrays, int64_t count, void *stream);

extern PyMethodDef hrpy_plan_methods[];
