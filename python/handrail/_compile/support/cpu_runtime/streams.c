/* Streams and events. All that they could wait for has happened. */
#include <time.h>

#include "runtime.h"

#define MOST_URGENT (-5)

/* A stream's handle is a number, whose low bits hold all that can be asked of it. */
enum { NON_BLOCKING = 1 << 3, URGENCY_SHIFT = 4, SERIAL_SHIFT = 8 };

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    static _Atomic uintptr_t count;
    REQUIRE(flags <= cudaStreamNonBlocking, cudaErrorInvalidValue);
    const uintptr_t urgency = priority > 0 ? 0 : priority < MOST_URGENT ? -MOST_URGENT : -priority;
    GIVE(stream, (cudaStream_t)(++count << SERIAL_SHIFT | urgency << URGENCY_SHIFT |
                                (flags ? NON_BLOCKING : 0)));
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
    return cudaStreamCreateWithPriority(stream, 0, 0);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    if (least)
        *least = 0;
    if (greatest)
        *greatest = MOST_URGENT;
    return cudaSuccess;
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *flags) {
    GIVE(flags, (uintptr_t)stream & NON_BLOCKING ? cudaStreamNonBlocking : cudaStreamDefault);
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority) {
    GIVE(priority, -(int)((uintptr_t)stream % (1 << SERIAL_SHIFT) >> URGENCY_SHIFT));
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long *id) {
    GIVE(id, (uintptr_t)stream >> SERIAL_SHIFT);
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int *device) {
    GIVE(device, 0);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    GIVE(status, cudaStreamCaptureStatusNone);
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data,
                                  unsigned flags) {
    REQUIRE(callback && flags == 0, cudaErrorInvalidValue);
    callback(stream, cudaSuccess, data);
    return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
    REQUIRE(function, cudaErrorInvalidValue);
    function(data);
    return cudaSuccess;
}

ALSO(cudaStreamGetFlags, _ptsz)
ALSO(cudaStreamGetPriority, _ptsz)
ALSO(cudaStreamGetId, _ptsz)
ALSO(cudaStreamGetDevice, _ptsz)
ALSO(cudaStreamIsCapturing, _ptsz)
ALSO(cudaStreamAddCallback, _ptsz)
ALSO(cudaLaunchHostFunc, _ptsz)

#define SUCCEEDS_ON_ANY_STREAM(name) SUCCEEDS(name) SUCCEEDS(name##_ptsz)

SUCCEEDS(cudaStreamDestroy)
SUCCEEDS_ON_ANY_STREAM(cudaStreamSynchronize)
SUCCEEDS_ON_ANY_STREAM(cudaStreamQuery)
SUCCEEDS_ON_ANY_STREAM(cudaStreamWaitEvent)
SUCCEEDS_ON_ANY_STREAM(cudaStreamSetAttribute)
SUCCEEDS_ON_ANY_STREAM(cudaStreamAttachMemAsync)

/* The shim always refers to these. */
REFUSED(cudaStreamBeginCapture)
REFUSED(cudaStreamBeginCapture_ptsz)
REFUSED(cudaStreamEndCapture)
REFUSED(cudaStreamEndCapture_ptsz)

struct CUevent_st {
    bool is_timed;
    _Atomic int64_t nanoseconds; /* 0 until it is recorded */
};

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
    REQUIRE(event, cudaErrorInvalidValue);
    *event = calloc(1, sizeof **event);
    REQUIRE(*event, cudaErrorMemoryAllocation);
    (*event)->is_timed = !(flags & cudaEventDisableTiming);
    return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    REQUIRE(event, cudaErrorInvalidResourceHandle);
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    struct timespec now;
    REQUIRE(event, cudaErrorInvalidResourceHandle);
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->nanoseconds = now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
    return cudaSuccess;
}

ALSO(cudaEventRecord, _ptsz)
ALSO(cudaEventRecord, WithFlags)
ALSO(cudaEventRecord, WithFlags_ptsz)

cudaError_t cudaEventQuery(cudaEvent_t event) {
    REQUIRE(event, cudaErrorInvalidResourceHandle);
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return cudaEventQuery(event);
}

static bool has_time(cudaEvent_t event) {
    return event && event->is_timed && event->nanoseconds;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    REQUIRE(has_time(start) && has_time(end), cudaErrorInvalidResourceHandle);
    GIVE(milliseconds, (float)((double)(end->nanoseconds - start->nanoseconds) / 1e6));
}

ALSO(cudaEventElapsedTime, _v2)
