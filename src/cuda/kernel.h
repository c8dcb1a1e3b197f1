/* Launches the built-in kernels, compiling each specialisation on its first use. */
#pragma once

#include "cuda/driver.h"
#include "cuda/kernels/arguments.h"

#define HRI_THREADS_PER_MULTIPROCESSOR 2048
#define HRI_KERNEL_SETTINGS 9

/* A file, by its path from src, whose entry point is `run`, and the macros that specialise it.
 * Both are static strings. */
typedef struct hri_kernel {
    const char *file;
    struct {
        const char *name;
        int value;
    } settings[HRI_KERNEL_SETTINGS];
} hri_kernel;

/* Queues `blocks` blocks of HRI_BLOCK threads, or fewer if that is too many for a grid: a kernel
 * that could need so many loops over its work. `arguments` is the kernel's struct from arguments.h.
 */
hr_status hri_kernel_launch(hri_queue queue, const hri_kernel *kernel, int64_t blocks,
                            void *arguments);

/* The same with smaller blocks, for a kernel that reads blockDim. */
hr_status hri_kernel_launch_sized(hri_queue queue, const hri_kernel *kernel, int64_t blocks,
                                  unsigned threads, void *arguments);

/* Native code for sm_<arch>, from the cache or NVRTC, for the caller to free. Needs no GPU. */
HRI_EXPORT hr_status hri_kernel_compile(const hri_kernel *kernel, int arch, void **cubin);
