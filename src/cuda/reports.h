/* Where checked kernels on a GPU report. Each has a record in device memory. They share a flag in
 * host memory, so that the host can ask after every call, at no cost, whether any has failed. */
#pragma once

#include "cuda/driver.h"

/* Gives a kernel that is being loaded its record and flag. Call it inside the GPU's scope. */
hr_status hri_cuda_watch(const hri_gpu *gpu, hri_loaded_kernel *kernel);

/* As in hri_streams. */
bool hri_cuda_has_reports(void);
void hri_cuda_collect_reports(void);
bool hri_cuda_is_watched(void);
hr_status hri_cuda_drain_used(bool only_watched);
bool hri_cuda_wait_briefly(int gpu, void *stream);
