// Each block of 128 threads adds up its part of x.
__global__ void block_sums(const float *x, float *sums) {
    __shared__ float partial[128];
    partial[threadIdx.x] = x[blockIdx.x * 128 + threadIdx.x];
    for (int half = 64; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        sums[blockIdx.x] = partial[0];
}

// The barrier has left the loop. On a GPU, nothing would report that.
__global__ void block_sums_unsynchronised(const float *x, float *sums) {
    __shared__ float partial[128];
    partial[threadIdx.x] = x[blockIdx.x * 128 + threadIdx.x];
    __syncthreads();
    for (int half = 64; half > 0; half /= 2)
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
    if (threadIdx.x == 0)
        sums[blockIdx.x] = partial[0];
}
