/* What the CUDA runtime of the CPU device needs of handrail. _compile/support/cpu_runtime calls
 * these. A failure is raised from the host function that is running. On a thread that has none, it
 * is printed. */
#pragma once

#include "core/program.h"

/* The device code of one file, by its position among those of the library whose constructors are
 * running; or NULL if handrail did not compile it. It is never freed. */
HRI_EXPORT hri_program *hri_runtime_file(size_t position);

/* These two give NULL after a failure. A kernel is never freed. */
HRI_EXPORT struct hri_runtime_kernel *hri_runtime_kernel_in(hri_program *file, const char *symbol);
HRI_EXPORT void *hri_runtime_variable_in(hri_program *file, const char *symbol);

/* Gives the threads that a block may have, the static shared memory, and the most there may be. */
HRI_EXPORT bool hri_runtime_limits(struct hri_runtime_kernel *kernel, int limits[3]);

/* Gives false only on a thread with no host function. On others, a failure looks like success, as
 * that of hri_intercept_launch does. */
HRI_EXPORT bool hri_runtime_launch(struct hri_runtime_kernel *kernel, const unsigned grid[3],
                                   const unsigned block[3], void **values, size_t shared);

/* Whether the bytes stay inside the array or allocation that they start in. */
HRI_EXPORT bool hri_runtime_may_access(const char *function, const char *address, size_t bytes,
                                       bool writing);

/* Whether it is inside an array that the running host function was given. */
HRI_EXPORT bool hri_runtime_is_argument(const char *address);

/* Reports something that only a GPU can do. */
HRI_EXPORT void hri_runtime_refuse(const char *what);

/* How many blocks run at once. */
HRI_EXPORT int hri_runtime_workers(void);
