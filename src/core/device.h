/* What calls and operators need of a device. src/cuda and src/cpu each fill one such table. */
#pragma once

#include "core/program.h"

/* A device that is entered. */
typedef struct hri_scope {
    const struct hri_gpu *gpu;
    bool pushed;
    int capture_mode;
} hri_scope;

/* The shape of a launch. Axes are in CUDA's order: x, y, z. Nothing is negative. */
typedef struct hri_geometry {
    int64_t grid[3], block[3];
    int64_t shared;
    int64_t cluster[3]; /* in blocks; all 0 for none, or for the kernel's own */
    bool is_cooperative;
    bool grid_counts_threads; /* as `over` gives it */
    bool block_is_default;
    bool checked;                /* the device makes its costlier checks too */
    const struct hri_call *call; /* or NULL; it names the arrays in what those find */
} hri_geometry;

typedef enum hri_memory_type { HRI_PAGEABLE, HRI_PINNED, HRI_DEVICE, HRI_MANAGED } hri_memory_type;

/* CU_STREAM_LEGACY. NULL names the same stream. */
#define HRI_LEGACY_STREAM ((void *)1)

/* What a device needs if its work runs after the call that queued it. */
typedef struct hri_streams {
    /* Whether anyone in this process has started such a device; and this thread's current one. */
    bool (*in_use)(void);
    int (*current)(void);
    hr_status (*is_capturing)(int gpu, void *stream, bool *capturing);
    /* Makes later work on `waiter` follow the work now on `earlier`. The host does not wait. */
    hr_status (*follow)(int gpu, void *waiter, void *earlier);
    /* Make the host wait, for one stream and for all. */
    hr_status (*drain)(int gpu, void *stream);
    hr_status (*drain_all)(int gpu);
    /* Whether queued work can use this host memory, or may be able to. */
    bool (*may_be_pinned)(const void *address);
    /* Remembers a launch, or a host function that may launch, for the message of a later fault. */
    void (*note_launch)(const char *name);

    /* ---- Checked kernels: see core/bounds.h. ---- */

    /* Whether any has been loaded; and whether one has set its flag. */
    bool (*is_watched)(void);
    bool (*has_reports)(void);
    /* Waits for each device whose flag is set, and keeps its reports. */
    void (*collect_reports)(void);
    /* Waits for each device that handrail has used, or just for those with such kernels. */
    hr_status (*drain_used)(bool only_watched);
    /* Waits for a stream, for a bounded time. Gives false if it could not, as under capture. */
    bool (*wait_briefly)(int gpu, void *stream);

    /* ---- These need the device to be entered. ---- */

    /* Queues a copy of pageable memory, which has been read on return. */
    hr_status (*upload)(void *stream, char *dst, const char *src, int64_t bytes);
    /* Waits for a launch, unless it is being captured, and blames a fault on `culprit` unless that
     * is NULL. */
    hr_status (*settle)(void *stream, const char *culprit);
} hri_streams;

/* `gpu` is an ordinal, or HRI_HOST for the CPU. */
typedef struct hri_device {
    /* ---- Memory. Both sides of a copy are non-empty, of one type and shape, and do not overlap.
     * It follows the work on `stream`, and with a host side it is complete on return. ---- */
    hr_status (*allocate)(int gpu, void *stream, int64_t bytes, char **address);
    void (*free)(int gpu, void *stream, char *address);
    hr_status (*copy)(const hri_tensor *dst, const hri_tensor *src, void *stream);

    /* ---- Programs. These are NULL for a device that runs none. ---- */

    /* Replaces HRI_UNCHOSEN with the current device, and enters it. Leaving is due after success.
     */
    hr_status (*enter)(int *gpu, hri_scope *scope);
    void (*leave)(hri_scope *scope);
    /* Refuses memory that a kernel there cannot use. Messages call it `name`. */
    hr_status (*reach)(int gpu, const char *name, const char *begin, const char *end);
    /* The same for a pointer of unknown extent, which may mark the end of an allocation. */
    hr_status (*locate)(int gpu, const char *name, const char *address, hri_memory_type *memory);
    /* Both load the program, if this is its first use there. */
    hr_status (*load)(const hri_scope *scope, hri_program *program, hri_user_kernel *kernel,
                      const hri_loaded_kernel **loaded);
    hr_status (*variable)(const hri_scope *scope, hri_program *program, const char *symbol,
                          void **address);
    /* Queues a kernel whose geometry has been checked. `values` point to its arguments. */
    hr_status (*launch)(const hri_loaded_kernel *kernel, const hri_geometry *geometry, void *stream,
                        void **values);
    /* Makes the host wait for the stream, unless that is being captured into a graph. */
    hr_status (*wait)(int gpu, void *stream);

    /* ---- These are NULL for a device that has no need of them. ---- */

    /* Fills the tables of a program's borrowed variables, before its host code runs. */
    hr_status (*lend_variables)(const hri_scope *scope, hri_program *program);
    /* Prepares for a launch that host code makes, with this much dynamic shared memory. */
    hr_status (*allow_shared)(const hri_loaded_kernel *kernel, int64_t bytes);
    /* How many such blocks fit on one multiprocessor at once. */
    hr_status (*resident_blocks)(const hri_loaded_kernel *kernel, int threads, int64_t shared,
                                 int *count);
    const hri_streams *streams;
} hri_device;

HRI_EXPORT extern const hri_device hri_cpu_device, hri_cuda_device;

static inline const hri_device *hri_device_at(int gpu) {
    return gpu == HRI_HOST ? &hri_cpu_device : &hri_cuda_device;
}

/* `gpu` must not be HRI_HOST. */
static inline const hri_streams *hri_streams_at(int gpu) {
    return hri_device_at(gpu)->streams;
}

static inline bool hri_program_is_for_cpu(const hri_program *program) {
    return program && program->device == &hri_cpu_device;
}

/* Between host memory and one GPU's, in any mix. */
static inline hr_status hri_copy(const hri_tensor *dst, const hri_tensor *src, void *stream) {
    return hri_device_at(dst->gpu == HRI_HOST ? src->gpu : dst->gpu)->copy(dst, src, stream);
}
