/* Launches one of the user's kernels. */
#pragma once

#include "call/geometry.h"
#include "core/call.h"

/* Checks the launch, and where its arrays live, and queues it on call->stream of call->gpu, or of
 * the current GPU if that is HRI_UNCHOSEN. A launch that uses host memory is complete on return. */
HRI_EXPORT hr_status hri_launch(hri_call *call, hri_user_kernel *kernel, hri_geometry geometry);

/* Loads the kernel on the current device. Gives the shared memory that it declares, and the share
 * of a multiprocessor's threads that such blocks can fill, or -1 on the CPU. */
HRI_EXPORT hr_status hri_occupancy(hri_user_kernel *kernel, hri_geometry geometry, int *shared,
                                   double *share);
