// With host.cpp, the source of kernels.handrail. Each part stands for something that is stored.
enum class Mode { Add, Set };
struct Span {
    float *data;
    union {
        int count;
        unsigned bits;
    };
};
constexpr int TILE = 4;
__device__ int calls;

namespace ops {
__global__ void axpy(const float *x, float *y, int n, float a = 2.5f) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] += a * x[i];
    if (i == 0)
        calls++;
}
} // namespace ops

__global__ void apply(Span span, Mode mode) {
    span.data[threadIdx.x] = span.count + (mode == Mode::Add ? span.data[threadIdx.x] : 0);
}

__global__ void reverse(float *x, bool wait) {
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    if (wait)
        __syncthreads();
    x[threadIdx.x] = tile[63 - threadIdx.x];
}

template <class T, int STEP = 1> __global__ void ramp(T *out) {
    out[threadIdx.x] = STEP * threadIdx.x;
}
