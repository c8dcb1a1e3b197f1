"""The code that the tests of hr.output and of traced calls share."""

import functools

import pytest

import handrail as hr
from loading import SOURCES, load

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]

KERNELS = """
#define EACH(i, n) int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n)
__global__ void scale(float *x, float *y, float a, int n) { EACH(i, n) y[i] = a * x[i]; }
__global__ void axpy(const float *x, float *y, float a, int n) { EACH(i, n) y[i] += a * x[i]; }
__global__ void split(const float *x, int *whole, float *rest, int n) {
    EACH(i, n) { whole[i] += (int)x[i]; rest[i] += x[i] - (int)x[i]; }
}
__global__ void both(const float *x, float *a, float *b, int n) {
    EACH(i, n) { a[i] += 1; b[i] += 2; a[i] += x[i]; }
}
struct Job { const float *x; float *y; float a; };
__global__ void job(Job job, int n) { EACH(i, n) job.y[i] = job.a * job.x[i]; }
__global__ void pointed(const Job *job, int n) { EACH(i, n) job->y[i] = job->a * job->x[i]; }
__global__ void add(const float *const *rows, float *y, int n) {
    EACH(i, n) y[i] = rows[0][i] + rows[1][i];
}
__global__ void column(const float *x, long by, float *y, int n) { EACH(i, n) y[i] = x[i * by]; }
__global__ void wide(const float *x, double *y, double a) { *y = a; }
__global__ void race(const float *x, float *y) {
    __shared__ float tile[4];
    tile[threadIdx.x] = x[threadIdx.x];
    y[threadIdx.x] = tile[3 - threadIdx.x];
}
__global__ void square(const float *x, float *y, int n) { EACH(i, n) y[i] = x[i] * x[i]; }
__global__ void square_back(const float *x, const float *dy, float *dx, int n) {
    EACH(i, n) dx[i] = 2 * x[i] * dy[i];
}
template <class T, int STEP = 1> __global__ void shift(const T *x, T *y, int n) {
    EACH(i, n) y[i] = x[i] + STEP;
}
template __global__ void shift<float, 1>(const float *, float *, int);
template __global__ void shift<float, 5>(const float *, float *, int);
template __global__ void shift<int, 1>(const int *, int *, int);
"""

LAUNCHER = """
__global__ void twice(const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
void launch(const float *x, float *y, int n, cudaStream_t stream) {
    twice<<<(n + 31) / 32, 32, 0, stream>>>(x, y, n);
}
"""


@functools.cache
def kernels(device):
    return load(source=KERNELS, device=device)


@functools.cache
def host_functions():
    return hr.load(SOURCES / "traced.c")
