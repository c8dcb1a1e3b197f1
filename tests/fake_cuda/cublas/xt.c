/* As much of cublasXt as tests of forwarding need: a handle, and two routines on host memory. */
#include <stdlib.h>

#include "fake_cuda/cublas/gemm.h"

typedef struct fake_xt {
    int device_count, last_device, block_dim, pinning;
} fake_xt;

static fake_xt latest;

/* The settings of the handle that ran the latest routine, in the order of fake_xt. */
FAKE_EXPORT const int *fake_xt_settings(void) {
    return &latest.device_count;
}

FAKE_EXPORT int cublasXtCreate(fake_xt **handle) {
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    *handle = fake_calloc(sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

/* Even a failure frees the handle, so that what LeakSanitizer finds is the caller's mistake. */
FAKE_EXPORT int cublasXtDestroy(fake_xt *handle) {
    free(handle);
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    return CUBLAS_STATUS_SUCCESS;
}

FAKE_EXPORT int cublasXtDeviceSelect(fake_xt *handle, int count, const int *devices) {
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    if (handle->device_count)
        return CUBLAS_STATUS_INVALID_VALUE;
    handle->device_count = count;
    handle->last_device = devices[count - 1];
    return CUBLAS_STATUS_SUCCESS;
}

FAKE_EXPORT int cublasXtSetBlockDim(fake_xt *handle, int block_dim) {
    handle->block_dim = block_dim;
    return CUBLAS_STATUS_SUCCESS;
}

FAKE_EXPORT int cublasXtSetPinningMemMode(fake_xt *handle, int mode) {
    handle->pinning = mode;
    return CUBLAS_STATUS_SUCCESS;
}

/* Only the lower triangle of an untransposed a. */
FAKE_EXPORT int cublasXtDsyrk(const fake_xt *handle, int fill, int op, size_t n, size_t k,
                              const double *alpha, const double *a, size_t lda, const double *beta,
                              double *c, size_t ldc) {
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    if (fill != 0 || op != HRI_CUBLAS_OP_N)
        return HRI_CUBLAS_STATUS_NOT_SUPPORTED;
    latest = *handle;
    for (size_t col = 0; col < n; col++) {
        for (size_t row = col; row < n; row++) {
            double sum = 0;
            for (size_t i = 0; i < k; i++)
                sum += a[row + i * lda] * a[col + i * lda];
            c[row + col * ldc] = *alpha * sum + *beta * c[row + col * ldc];
        }
    }
    return CUBLAS_STATUS_SUCCESS;
}

/* Counts the call and refuses it, so that a test can tell whose GEMM it has reached. */
FAKE_EXPORT int cublasXtDgemm(void) {
    FAKE_ENTER(HRI_CUBLAS_STATUS_ALLOC_FAILED);
    return HRI_CUBLAS_STATUS_NOT_SUPPORTED;
}
