/* The arithmetic of a column-major, batched GEMM. */
#ifndef FAKE_GEMM_H
#define FAKE_GEMM_H

#include "fake_cuda/driver/state.h"

typedef struct fake_matrix {
    const void *data;
    int type, op, ld;
    long long stride;
} fake_matrix;

/* c (m x n) = alpha op(a) (m x k) op(b) (k x n) + beta c */
typedef struct fake_gemm {
    fake_matrix a, b, c;
    int m, n, k, batch, compute;
    double alpha[2], beta[2]; /* real and imaginary parts */
    void *workspace;
    size_t workspace_bytes;
} fake_gemm;

size_t fake_type_bytes(int type);

/* Reads an element as its real and imaginary parts. */
void fake_load(int type, const void *element, double value[2]);

/* Checks and queues a job for a handle of `context`, and returns cuBLAS's status. */
int fake_submit_gemm(const fake_context *context, void *stream, fake_gemm *job, const void *alpha,
                     const void *beta);

/* Queued work, whose payload is a fake_gemm. */
void fake_run_gemm(void *payload);

#endif
