// Kernels that become plain loops, whose bounds are checked once for a block.
#define RANK (blockIdx.x * blockDim.x + threadIdx.x)
#define ALL (gridDim.x * blockDim.x)

__global__ void strided(const int *x, int *y, int n) {
    for (int i = RANK; i < n; i += ALL)
        y[i] += x[i];
}

__global__ void strided_through(const int *x, int *y, unsigned last) {
    for (unsigned i = RANK; i <= last; i += ALL)
        y[i] += x[i];
}

__global__ void strided_with_an_end(const int *x, int *y, int *laps, size_t n) {
    for (size_t i = RANK; i < n; i += ALL) {
        if (x[i] % 5 == 0)
            break;
        y[i] += x[i];
    }
    laps[RANK]++;
}

__global__ void strided_sum(const int *x, int *y, int n) {
    int sum = 0;
    for (int i = RANK; i < n; i += ALL)
        y[i] = sum += x[i];
}

__global__ void scaled(const int *x, int *y, unsigned scale, unsigned shift, int most) {
    y[RANK] = x[min((int)(RANK * scale + shift), most)];
}
