/* The user's device code. It is loaded on each GPU when it is first needed there, and never
 * unloaded, since queued work and captured graphs may still use it. */
#pragma once

#include <stdatomic.h>

#include "core/bounds.h"
#include "core/tensor.h"

#define HRI_MAX_GPUS 64

/* The functions of _compile/support/runtime_shim.c. They give NULL, or the name of an error. */
typedef struct hri_shim {
    const char *(*function)(const char *symbol, void **function);
    const char *(*variable)(const char *symbol, void **address);
    void (*clear_error)(void);
} hri_shim;

/* A kernel on one GPU, with its limits there. */
typedef struct hri_loaded_kernel {
    void *function;
    int most_threads, registers, static_shared, most_shared;
    int multiprocessors, resident_threads; /* on a GPU: its count of those, and the most on each */
    bool has_clusters;                     /* whether that GPU has */
    const hri_checks *checks;              /* on a GPU: those for its architecture, or NULL */
    hri_record *record;                    /* and where they report, as the GPU addresses them */
    atomic_uint *flag;
    atomic_bool has_waited; /* for a first launch */
    unsigned long long context_id;
    struct hri_loaded_kernel *older; /* from before a reset; another thread may still read it */
} hri_loaded_kernel;

/* Which accesses are checked. */
typedef enum hri_bounds_mode {
    HRI_AS_LOADED,
    HRI_CHECK_ALL,
    HRI_CHECK_WRITES,
    HRI_CHECK_NONE
} hri_bounds_mode;

typedef struct hri_user_kernel {
    const char *symbol;
    const struct hri_signature *signature; /* for a library's, such as Thrust's, just a name */
    struct hri_program *program;
    bool is_cooperative;      /* it has a barrier for the whole grid */
    int64_t cluster[3];       /* its __cluster_dims__, or all 0 */
    const hri_checks *checks; /* for each architecture */
    size_t check_count;
    struct hri_user_kernel *_Atomic variants[HRI_CHECK_NONE + 1]; /* see _compile/variants.py */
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
    const char *ptx;      /* for the GPUs after those; it may be NULL or empty */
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

/* The kernel with those checks, if it has been built so. */
static inline hri_user_kernel *hri_kernel_with(hri_user_kernel *kernel, hri_bounds_mode mode) {
    hri_user_kernel *variant = kernel && mode ? kernel->variants[mode] : NULL;
    return variant ? variant : kernel;
}

/* Frees what loading has allocated on the host. */
HRI_EXPORT void hri_program_release(hri_program *program);

/* NULL if it has no such kernel. */
HRI_EXPORT hri_user_kernel *hri_program_find(const hri_program *program, const char *symbol);
