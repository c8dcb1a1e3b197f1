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
    bool grid_counts_threads; /* as `over` gives it */
    bool block_is_default;
    bool checked;                /* the device makes its costlier checks too */
    const struct hri_call *call; /* or NULL; it names the arrays in what those find */
} hri_geometry;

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
} hri_device;

HRI_EXPORT extern const hri_device hri_cpu_device, hri_cuda_device;

static inline const hri_device *hri_device_at(int gpu) {
    return gpu == HRI_HOST ? &hri_cpu_device : &hri_cuda_device;
}

/* Between host memory and one GPU's, in any mix. */
static inline hr_status hri_copy(const hri_tensor *dst, const hri_tensor *src, void *stream) {
    return hri_device_at(dst->gpu == HRI_HOST ? src->gpu : dst->gpu)->copy(dst, src, stream);
}
