/* What cpu/ and cuda/ do with a validated product. */
#pragma once

#include "core/job.h"
#include "cuda/backend.h"
#include "cuda/driver.h"
#include "ops/matmul/product.h"

/* The caller counts the job's progress. Unless the job is stopped, the only failure is
 * HR_ERROR_HOST_MEMORY, before anything is written. */
HRI_EXPORT hr_status hri_cpu_product(const hri_product *product, hri_job *job);

/* The range of a non-empty batch of integer or bool matrices. It means nothing if the job stops. */
HRI_EXPORT hri_range hri_cpu_range(const hri_matrix *matrix, int64_t batch, int64_t rows,
                                   int64_t cols, hri_job *job);

/* Each operand is on the host or on the target's GPU. With any on the host, the work is complete
 * on return. `ranges` bounds the values of integer operands a and b that are on the host. */
hr_status hri_cuda_product(hri_target target, const hri_stack *stack, const hri_range ranges[2],
                           hri_job *job);

/* Opens the GPU and cuBLAS, so that a caller with a choice can take the CPU if that fails. */
hr_status hri_cuda_product_available(int gpu);

/* Whether knowing the operands' values could make an integer product cheaper. */
bool hri_cuda_wants_ranges(const hri_gpu *gpu, const hri_product *product);
