// Host code for the tests of bounds checks.
#include <cuda_runtime.h>

#include <thread>

__global__ void poke(float *out, int index) {
    out[index] = 1;
}

__global__ void through(float **table, int which, int index) {
    table[which][index] = 1;
}

__global__ void backwards(float *y, const float *end, int count) {
    *y = end[-count];
}

void launch(float *y, int offset, int index) {
    poke<<<1, 1>>>(y + offset, index);
}

void launch_from_end(float *y, const float *x, const float *next, int n, int count) {
    backwards<<<1, 1>>>(y, x + n, count);
}

void launch_on_thread(float *y, int index) {
    std::thread([=] {
        float *own;
        cudaMalloc(&own, 3 * sizeof *own);
        poke<<<1, 1>>>(own, index);
        cudaDeviceSynchronize();
        cudaFree(own);
    }).join();
}

void allocate(int count, int index) {
    float *own;
    cudaMalloc(&own, count * sizeof *own);
    poke<<<1, 1>>>(own, index);
    cudaDeviceSynchronize();
    cudaFree(own);
}

void tabulate(float *y, int which, int index) {
    float *pointers[2] = {y}, **table;
    cudaMalloc(&pointers[1], 5 * sizeof(float));
    cudaMalloc(&table, sizeof pointers);
    cudaMemcpy(table, pointers, sizeof pointers, cudaMemcpyHostToDevice);
    through<<<1, 1>>>(table, which, index);
    cudaDeviceSynchronize();
    cudaFree(table);
    cudaFree(pointers[1]);
}

// A static constructor runs before the load has returned.
static int started = (allocate(2, 1), 1);
