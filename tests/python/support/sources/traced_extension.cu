// An extension for the tests of traced calls.
#include <ATen/cuda/CUDAContext.h>
#include <torch/extension.h>
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h> // Its variables, which CUB uses too, are no obstacle.
#else
#define nvtxMarkA(name)
#endif

using at::Tensor;

struct Job {
    float *x, *y;
    float a;
    int n;
};

__global__ void axpy_kernel(Job job) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < job.n)
        job.y[i] += job.a * job.x[i];
}

__global__ void sums_kernel(const float *x, float *sums, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        atomicAdd(&sums[blockIdx.x], x[i]);
}

void axpy(Tensor x, Tensor y, double a) {
    TORCH_CHECK(x.is_cuda(), "x must be a CUDA tensor");
    const int n = x.numel();
    axpy_kernel<<<(n + 31) / 32, 32, 0, at::cuda::getCurrentCUDAStream()>>>(
        {x.data_ptr<float>(), y.data_ptr<float>(), float(a), n});
}

Tensor scale(Tensor x, double a) {
    Tensor y = torch::zeros(x.sizes(), x.options());
    axpy(x.contiguous(), y, a);
    return y;
}

Tensor block_sums(Tensor x) {
    nvtxMarkA("block_sums");
    Tensor sums = torch::zeros({(x.numel() + 31) / 32}, x.options());
    sums_kernel<<<sums.numel(), 32>>>(x.data_ptr<float>(), sums.data_ptr<float>(), x.numel());
    return sums;
}

std::tuple<Tensor, std::vector<Tensor>, int64_t> several(Tensor x, Tensor total, int64_t rows) {
    total.add_(x.sum());
    Tensor wide = scale(x, 2).flatten().expand({rows, -1}).to(torch::kFloat64);
    return {total, {wide, scale(x, 3).t()}, x.numel()};
}

void late_write(Tensor x, Tensor y) {
    x.numel() > 8 ? axpy(y, x, 1) : axpy(x, y, 1);
}

static int calls;

Tensor counted(Tensor x) {
    return scale(x, ++calls);
}

__device__ float ticks;
__device__ const float steps[] = {1, 2};
__constant__ float offsets[2];

__device__ __noinline__ float next_tick() {
    return ++ticks;
}

template <class T> static __global__ void tick_kernel(T *x) {
    *x = next_tick();
}

__global__ void own_tick_kernel(float *x) {
    static float own_ticks;
    *x = ++own_ticks;
}

__global__ void step_kernel(float *x) {
    x[threadIdx.x] += steps[threadIdx.x] + offsets[threadIdx.x];
}

Tensor read_back(Tensor x) {
    float count;
    cudaMemcpy(&count, block_sums(x).data_ptr(), sizeof count, cudaMemcpyDeviceToHost);
    return x.new_zeros({int64_t(count)});
}

// These run on the host.
double total(Tensor x) {
    double sum = 0;
    for (int i = 0; i < x.numel(); i++)
        sum += x.data_ptr<float>()[i];
    return sum;
}

void rectify(Tensor x) {
    for (float *at = x.data_ptr<float>(); at < x.data_ptr<float>() + x.numel(); at++)
        *at = *at < 0 ? 0 : *at;
}

Tensor above(Tensor x, double least) {
    int64_t count = 0;
    for (int i = 0; i < x.numel(); i++)
        count += x.data_ptr<float>()[i] > least;
    return x.new_ones({count});
}

struct Holder {
    Tensor kept;
};

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    py::class_<Holder>(m, "Holder").def(py::init<Tensor>()).def("plus", [](Holder &self, Tensor x) {
        return self.kept + x;
    });
    m.def("axpy", &axpy, py::arg("x"), py::arg("y"), py::arg("a"));
    m.def("scale", &scale, py::arg("x").noconvert(), py::arg("a") = 2.0);
    m.def("block_sums", &block_sums);
    m.def("several", &several);
    m.def("late_write", &late_write);
    m.def("counted", &counted);
    m.def("captured", [count = 0](Tensor x) mutable { return x + ++count; });
    m.def("shared", [count = std::make_shared<int>()](Tensor x) { return x + ++*count; });
    m.def("count_at", [](Tensor x, int64_t at) { return x + ++*reinterpret_cast<int64_t *>(at); });
    m.def("tick", [](Tensor x) { tick_kernel<<<1, 1>>>(x.data_ptr<float>()); });
    m.def("own_tick", [](Tensor x) { own_tick_kernel<<<1, 1>>>(x.data_ptr<float>()); });
    m.def("step", [](Tensor x) { step_kernel<<<1, 2>>>(x.data_ptr<float>()); });
    m.def("clear", [](Tensor counts, Tensor x, double if_positive) {
        if (if_positive > 0)
            cudaMemset(counts.data_ptr(), 0, counts.nbytes());
        return scale(x, 2);
    });
    m.def("ones", [](Tensor x) { return torch::ones(x.sizes()); });
    m.def("read_back", &read_back);
    m.def("total", &total);
    m.def("relu", &rectify);
    m.def("above", &above);
    m.def("relu_and_total", [](Tensor x) { return rectify(x), total(x); });
    m.def("layer", [](Tensor x, Tensor w) { return x.mm(w).tanh(); });
    m.def("pick",
          [](Tensor x, Tensor from_one) { return scale(x, 1).index_select(0, from_one - 1); });
    m.def("check", [](Tensor x) { TORCH_CHECK(total(x) >= 0, "it is negative"); });
    m.def("item", [](Tensor x) { return x.new_zeros({block_sums(x).item<int>()}); });
    m.def("nonzero", [](Tensor x) { return scale(x, 1).nonzero(); });
    m.def("noisy", [](Tensor x) { return scale(torch::rand_like(x), 1); });
    m.def("view", [](Tensor x) { return x.view({-1, 1}); });
    m.def("resize", [](Tensor x) { x.resize_({9}); });
}
