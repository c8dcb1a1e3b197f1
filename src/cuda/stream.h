/* Ordering between streams. These take a GPU's ordinal, and enter its context themselves. */
#pragma once

#include "cuda/driver.h"

/* Makes later work on `waiter` follow the work now on `earlier`. The host does not wait. */
HRI_EXPORT hr_status hri_stream_follow(int gpu, void *waiter, void *earlier);

/* cuStreamSynchronize, in the current context. Where that fails with work still queued, it waits
 * for the whole GPU, since the caller is about to give up the memory that the work uses. */
int hri_stream_drain(void *stream);

/* Makes the host wait. */
HRI_EXPORT hr_status hri_stream_wait(int gpu, void *stream);

HRI_EXPORT hr_status hri_stream_is_capturing(int gpu, void *stream, bool *capturing);

/* Fails, with `work` in the message, if `stream` is being captured into a graph. */
HRI_EXPORT hr_status hri_stream_refuse_capture(int gpu, void *stream, const char *work);

/* Calls `function` on a driver thread once the work now on `stream` has run. It must not use CUDA.
 */
HRI_EXPORT hr_status hri_stream_notify(int gpu, void *stream, void (*function)(void *),
                                       void *argument);

/* Makes the host wait for every stream of the GPU. */
HRI_EXPORT hr_status hri_gpu_wait(int gpu);
