/* Modules and their kernels. */
#ifndef FAKE_MODULE_H
#define FAKE_MODULE_H

#include "fake_cuda/driver/translate.h"
#include "handrail/_compile/support/cpu/abi.h"

enum { FAKE_MAX_PARAMETERS = 128 };

typedef struct fake_dim3 {
    unsigned x, y, z;
} fake_dim3;

typedef struct fake_function {
    fake_object object;
    void *module;
    char *name;
    bool must_not_race; /* as is asked of what the fake NVRTC compiled */
    int max_threads, registers, static_shared, max_dynamic_shared;
    unsigned parameter_count;
    struct {
        unsigned offset, bytes;
    } parameters[FAKE_MAX_PARAMETERS];
} fake_function;

/* module.c: translates the module, if that is still to do. NULL if the kernel cannot run. */
const hr_kernel *fake_translated(const fake_function *function);

/* The architecture that its PTX was made for. */
int fake_ptx_version(const fake_function *function);

/* cubin.c */

/* Checks that an ELF image is a cubin for the fake's devices, and measures it. */
int fake_cubin_measure(const void *image, size_t *bytes);

/* Fills in the limits and parameters of the kernel that `function` names, if there is one. */
bool fake_cubin_kernel(const char *image, fake_function *function);

/* The PTX that -lineinfo makes ptxas keep, with a NUL after each line. The caller frees it. */
fake_bytes fake_cubin_ptx(const char *image);

/* grid.c: runs every thread of a kernel, or stops at a fault. */
void fake_run_grid(const fake_function *function, const hr_kernel *kernel, fake_dim3 grid,
                   fake_dim3 block, unsigned shared_bytes, char *parameters);

#endif
