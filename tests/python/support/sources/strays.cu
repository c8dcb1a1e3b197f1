// Kernels that stray.
extern "C" __global__ void copy(const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = x[i];
}

extern "C" __global__ void poke(float *out, long index) {
    out[index] = 1;
}

extern "C" __global__ void peek(const float *x, long index, float *out) {
    *out = x[index];
}

extern "C" __global__ void paint(float *out, int height, int width) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height)
        out[y * width + x] = 1 + x + y;
}

extern "C" __global__ void flip_bytes(void *out, long first, long step, long count) {
    long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        ((unsigned char *)out)[first + i * step] ^= 1;
}

extern "C" __global__ void running_sum(const float *x, float *y, int n) {
    for (int i = 0; i < n; i++)
        y[i] += x[i];
}
