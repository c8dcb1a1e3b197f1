/* Controls the fake CUDA. libcuda.so.1 exports these; reach them with dlsym or ctypes. All are
 * thread-safe, work before cuInit, and never run queued work. Calls are named as in the CUDA
 * headers, with no _v2, "nvrtc*" means any call that starts so, and a NULL name means any driver,
 * NVRTC or cuBLAS call. */
#ifndef FAKE_CUDA_H
#define FAKE_CUDA_H

#include <stddef.h>
#include <stdint.h>

#define FAKE_EXPORT __attribute__((visibility("default")))

/* Makes the nth next call (1 is the next, 0 disarms) do nothing and return `code`, or its library's
 * out-of-memory status if `code` is 0. Replaces any earlier request. cuGetErrorName and
 * cuGetErrorString never fail and are not counted. */
FAKE_EXPORT void fake_cuda_fail(const char *name, int nth, int code);

/* The exported name of the call that the latest fake_cuda_fail has made fail, or "". */
FAKE_EXPORT const char *fake_cuda_failed_call(void);

/* Calls since the last reset, failed ones included. */
FAKE_EXPORT int64_t fake_cuda_calls(const char *name);

/* A counter of one device, or its sum over all if `device` is -1. An unknown name aborts.
 *
 * Since the last reset, counted when the work is queued:
 *   launches, gemms (a batched call is one), bytes_to_device, bytes_to_host, bytes_on_device,
 *   pageable_bytes (the part of those copies that was not pinned), peak_device_bytes,
 *   waits (stream, event and context synchronisations), injected_failures (under device 0)
 * Now:
 *   device_bytes (allocated and not freed), reserved_bytes (those plus what pools keep),
 *   pinned_bytes, streams, events, modules, cublas_handles, queued (work that has not run),
 *   cublas_descriptors, nvrtc_programs and initialized (whether cuInit was called), under device 0
 */
FAKE_EXPORT int64_t fake_cuda_counter(const char *name, int device);

/* Sets the memory size of one device, or of all if `device` is -1. 0 restores the default, 4 GiB.
 */
FAKE_EXPORT void fake_cuda_set_capacity(int device, size_t bytes);

/* Restarts the counts, disarms fake_cuda_fail, and forgets faults and recorded launches. */
FAKE_EXPORT void fake_cuda_reset(void);

/* Describes the first fault of queued work since the last reset, or is "". */
FAKE_EXPORT const char *fake_cuda_fault(void);

typedef struct fake_cuda_launch {
    char name[256];
    unsigned grid[3], block[3], shared_bytes;
    int device;
    void *stream; /* as passed */
    size_t parameter_bytes;
    unsigned char parameters[4096]; /* each at its natural alignment; cut off if longer */
} fake_cuda_launch;

/* Copies one of the last 64 launches, where `age` 0 is the newest. Returns 0 if there is none. */
FAKE_EXPORT int fake_cuda_recent_launch(int age, fake_cuda_launch *launch);

#endif
