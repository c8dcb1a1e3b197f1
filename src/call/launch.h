/* Launches one of the user's kernels. */
#pragma once

#include "call/geometry.h"
#include "core/call.h"

/* Checks the launch, and where its arrays live, and queues it on call->stream of call->gpu, or of
 * the current GPU if that is HRI_UNCHOSEN. A launch that uses host memory is complete on return. */
HRI_EXPORT hr_status hri_launch(hri_call *call, hri_user_kernel *kernel, hri_geometry geometry);
