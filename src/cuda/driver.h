/* The CUDA driver, opened on first use. Its absence is a status like any other. */
#pragma once

#include "core/device.h"
#include "cuda/abi.h"

typedef struct hri_driver {
    HRI_DRIVER_FUNCTIONS(HRI_FUNCTION_POINTER)
} hri_driver;

/* Filled once hri_cuda_start has succeeded. */
extern hri_driver hri_cu;

/* The status for a driver result other than success, with a message that names `function`; or,
 * for a sticky error, the recent launches. */
HRI_EXPORT hr_status hri_cu_failure(int result, const char *function);

/* The same, where a sticky error is known to come from the launch of `culprit`. */
hr_status hri_cu_blame(int result, const char *function, const char *culprit);

/* For a failure that another library reports in its own terms: gives `status` and leaves its
 * message, unless this thread's context has a sticky error. */
HRI_EXPORT hr_status hri_sticky_or(hr_status status);

static inline hr_status hri_cu_check(int result, const char *function) {
    return result == 0 ? HR_OK : hri_cu_failure(result, function);
}

/* Whether a failure says nothing about the request, so that the same call might work later. */
static inline bool hri_may_pass(int result) {
    return result == HRI_CUDA_ERROR_OUT_OF_MEMORY || result == HRI_CUDA_ERROR_UNKNOWN;
}

/* Calls the driver and yields an hr_status. */
#define HRI_CU(function, ...) hri_cu_check(hri_cu.function(__VA_ARGS__), #function)

/* Opens and initialises the driver. Cheap once that has worked, or has failed for good. */
HRI_EXPORT hr_status hri_cuda_start(void);

/* Whether there is no usable driver or GPU, for good. Then the message says why. Unless it
 * `may_start` CUDA, it knows only of a missing driver, and of CUDA_VISIBLE_DEVICES hiding all. */
HRI_EXPORT bool hri_cuda_is_missing(bool may_start);

/* Whether anyone in this process has started CUDA, and it is usable. This never starts it. */
HRI_EXPORT bool hri_cuda_running(void);

/* These need a started driver. The version is 1000 * major + 10 * minor. */
HRI_EXPORT int hri_driver_version(void);
HRI_EXPORT int hri_gpu_count(void);
/* The GPU of this thread's context, or 0 if it has none or the driver cannot say. */
HRI_EXPORT int hri_gpu_current(void);

/* The same, for where a wrong GPU would matter. It starts CUDA, and fails rather than guess. */
HRI_EXPORT hr_status hri_gpu_find_current(int *ordinal);

/* 90 for sm_90. It creates no context. */
HRI_EXPORT hr_status hri_gpu_architecture(int ordinal, int *arch);

typedef struct hri_gpu {
    int ordinal;
    int device;
    int arch; /* 90 for sm_90 */
    int multiprocessors;
    void *_Atomic context; /* the primary context, retained for the life of the process */
    /* cudaDeviceReset destroys the context's modules, streams, events and memory, except for pools,
     * and the next context may have the same handle. Its id is new. So whatever is kept between
     * calls notes this, which hri_gpu_enter brings up to date, and is void once it differs. */
    _Atomic unsigned long long context_id;
} hri_gpu;

/* Starts CUDA if need be, and looks up "cuda:<ordinal>". The result is never freed. */
HRI_EXPORT hr_status hri_gpu_get(int ordinal, const hri_gpu **gpu);

/* The GPU, if handrail has used it in this process; otherwise NULL. */
const hri_gpu *hri_gpu_if_used(int ordinal);

/* Makes a GPU's primary context current until hri_gpu_leave, which is due only after success.
 * It also relaxes this thread's capture mode, so that first-use set-up spoils no graph capture.
 * Functions that take an hri_gpu or an hri_queue must be called inside such a scope. */
HRI_EXPORT hr_status hri_gpu_enter(int ordinal, hri_scope *scope);
HRI_EXPORT void hri_gpu_leave(hri_scope *scope);

static inline hr_status hri_gpu_leave_with(hri_scope *scope, hr_status status) {
    hri_gpu_leave(scope);
    return status;
}

/* Where work is queued. */
typedef struct hri_queue {
    const hri_gpu *gpu;
    void *stream;
} hri_queue;

typedef struct hri_allocation {
    hri_memory_type memory;
    int gpu; /* these three are set unless the memory is pageable */
    uintptr_t begin;
    size_t bytes;
    int result;       /* the driver's; after a sticky error, all memory may seem pageable */
    hr_status status; /* a failure, with a message, if the driver could not be asked just now */
} hri_allocation;

/* What CUDA knows of an address; an unmapped one counts as pageable. This never starts CUDA. */
HRI_EXPORT hri_allocation hri_allocation_of(const void *address);
