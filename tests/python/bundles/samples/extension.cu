// The source of extension.handrail: host code that launches, and both kinds of binding.
#include <torch/extension.h>

__global__ void scale_kernel(const float *x, float *y, float factor) {
    y[threadIdx.x] = factor * x[threadIdx.x];
}

torch::Tensor scale(torch::Tensor x, double factor, int threads) {
    auto y = torch::empty_like(x);
    scale_kernel<<<1, threads>>>((float *)x.data_ptr(), y.data_ptr<float>(), factor);
    return y;
}

torch::Tensor row_sums(const torch::Tensor &x) {
    return x.sum(1);
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("scale", &scale);
}
