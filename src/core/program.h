/* The user's device code. It is loaded on each GPU when it is first needed there, and never
 * unloaded, since queued work and captured graphs may still use it. */
#pragma once

#include <stdatomic.h>

#include "core/tensor.h"

#define HRI_MAX_GPUS 64

/* The exports of _compile/support/runtime_shim.c. They give NULL, or the name of an error. */
typedef struct hri_shim {
    const char *(*function)(const char *symbol, void **function);
    const char *(*variable)(const char *symbol, void **address);
    void (*clear_error)(void);
} hri_shim;

/* A kernel on one GPU, with its limits there. */
typedef struct hri_loaded_kernel {
    void *function;
    int most_threads, registers, static_shared, most_shared;
    unsigned long long context_id;
    struct hri_loaded_kernel *older; /* from before a reset; another thread may still read it */
} hri_loaded_kernel;

typedef struct hri_user_kernel {
    const char *symbol;
    const struct hri_signature *signature;
    hri_loaded_kernel *_Atomic loaded[HRI_MAX_GPUS];
} hri_user_kernel;

/* A template instance is compiled apart from its file, and reaches the file's variables through a
 * table of addresses. This is one element of that table. */
typedef struct hri_borrowed {
    const char *table;
    size_t slot;
    struct hri_program *owner;
    const char *symbol; /* the variable's, in its owner */
} hri_borrowed;

/* Its owner fills the first part, and zeroes the rest. */
typedef struct hri_program {
    const struct hri_device *device;
    const void **cubins; /* one for each architecture; none if `shim` has the code */
    size_t cubin_count;
    void **cpu_libraries; /* for the CPU device: the dlopen handles of the translated code */
    size_t cpu_library_count;
    hri_shim shim;
    hri_user_kernel *kernels;
    size_t kernel_count;
    hri_borrowed *borrowed;
    size_t borrowed_count;
    bool only_launches; /* its host code queues nothing else on the default stream */

    struct {
        void *module;
        unsigned long long module_context;
        _Atomic unsigned long long lent_context; /* the id plus 1, so that 0 is none */
    } on[HRI_MAX_GPUS];
} hri_program;

/* Frees what loading has allocated on the host. */
HRI_EXPORT void hri_program_release(hri_program *program);

/* NULL if it has no such kernel. */
HRI_EXPORT hri_user_kernel *hri_program_find(const hri_program *program, const char *symbol);
