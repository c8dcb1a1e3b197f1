/* Opens a library under the fault guard. */
#pragma once

#include "core/call.h"
#include "core/program.h"

/* No call can be abandoned inside the dynamic loader. So _compile/tools/host.py hides a
 * library's static constructors from it, by adding this to the tags DT_INIT_ARRAY and
 * DT_INIT_ARRAYSZ. */
#define HRI_DEFERRED_TAGS 0x68720000

/* Opens the library for good, and runs its hidden constructors once. If the loader refuses it, this
 * does nothing. `call` has no parameters, and names the library. Calls must not overlap.
 * `program` has the kernels that the constructors may launch, or is NULL. */
HRI_EXPORT hr_status hri_startup_open(hri_call *call, const char *path, hri_program *program);
