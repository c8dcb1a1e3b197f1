/* at::cuda and c10::cuda: checks, guards, streams, device properties and the cuBLAS handle. */
#pragma once

#include <handrail/guards.h>
#include <handrail/tensor.h>

#include <cuda.h>
#include <cuda_runtime.h>

struct cublasContext;

namespace handrail::light {

[[noreturn]] __attribute__((cold, noinline)) inline void cuda_failed(cudaError_t error) {
    (void)cudaGetLastError();
    HR_CALL(void, "cuda:fail", static_cast<int64_t>(error), std::string(cudaGetErrorString(error)));
    __builtin_unreachable();
}

inline void check_cuda(cudaError_t error) {
    if (error != cudaSuccess)
        cuda_failed(error);
}

inline bool is_ready(cudaError_t status) {
    if (status == cudaErrorNotReady)
        (void)cudaGetLastError();
    else
        check_cuda(status);
    return status == cudaSuccess;
}

/* A negative index stands for the GPU that a launch would go to. */
inline c10::DeviceIndex chosen_gpu(int index) {
    if (index < 0 && gpu_count() == 1)
        return 0;
    if (index < 0)
        check_cuda(cudaGetDevice(&index));
    TORCH_CHECK(index < gpu_count(), "Device index value ", index, " is out of index range [0, ",
                int{gpu_count()}, ")");
    return static_cast<c10::DeviceIndex>(index);
}

} // namespace handrail::light

#define C10_CUDA_CHECK(...) ::handrail::light::check_cuda(__VA_ARGS__)
#define AT_CUDA_CHECK(...) C10_CUDA_CHECK(__VA_ARGS__)
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
#define C10_CUDA_ERROR_HANDLED(call) call
#define C10_CUDA_CLEAR_ERROR() (void)cudaGetLastError()
#define C10_CUDA_IGNORE_ERROR(call) ((call) == cudaSuccess ? (void)0 : C10_CUDA_CLEAR_ERROR())
#define C10_CUDA_CHECK_WARN(call)                                      \
    do {                                                               \
        if (const cudaError_t hr_error = (call)) {                     \
            C10_CUDA_CLEAR_ERROR();                                    \
            TORCH_WARN("CUDA warning: ", cudaGetErrorString(hr_error)) \
        }                                                              \
    } while (false)
#define TORCH_CUDABLAS_CHECK(call)                                                               \
    do {                                                                                         \
        const cublasStatus_t hr_status = (call);                                                 \
        TORCH_CHECK(hr_status == CUBLAS_STATUS_SUCCESS,                                          \
                    "CUDA error: ", cublasGetStatusName(hr_status), " when calling `" #call "`") \
    } while (false)
#ifndef THCudaCheck
#define THCudaCheck C10_CUDA_CHECK
#endif

namespace c10::cuda {

inline DeviceIndex device_count() {
    return handrail::light::gpu_count();
}
inline DeviceIndex current_device() {
    return handrail::light::current_gpu();
}
inline void set_device(DeviceIndex index) {
    handrail::light::exchange_gpu(index);
}
inline cudaError_t GetDevice(DeviceIndex *index) {
    *index = current_device();
    return cudaSuccess;
}
inline cudaError_t SetDevice(DeviceIndex index) {
    TORCH_CHECK(index >= 0, "device id must be non-negative!");
    if (index >= device_count())
        return cudaErrorInvalidDevice;
    set_device(index);
    return cudaSuccess;
}
inline DeviceIndex ExchangeDevice(DeviceIndex index) {
    return handrail::light::exchange_gpu(index);
}
/* These two make no context on a GPU that has none. */
inline DeviceIndex MaybeExchangeDevice(DeviceIndex index) {
    TORCH_CHECK(index >= 0 && index < device_count(), "invalid device index ", int{index});
    return static_cast<DeviceIndex>(
        device_count() == 1 ? 0 : HR_CALL(int64_t, "cuda:restore_device", int64_t{index}));
}
inline cudaError_t MaybeSetDevice(DeviceIndex index) {
    MaybeExchangeDevice(index);
    return cudaSuccess;
}
inline void device_synchronize() {
    C10_CUDA_CHECK(cudaDeviceSynchronize());
}
inline void stream_synchronize(cudaStream_t stream) {
    C10_CUDA_CHECK(cudaStreamSynchronize(stream));
}

class CUDAGuard : DeviceGuard {
  public:
    explicit CUDAGuard(Device device) : DeviceGuard(checked(device)) {}
    explicit CUDAGuard(DeviceIndex index) : DeviceGuard(Device(DeviceType::CUDA, index)) {}

    void set_device(Device device) {
        reset_device(device);
    }
    void reset_device(Device device) {
        DeviceGuard::reset_device(checked(device));
    }
    using DeviceGuard::current_device;
    using DeviceGuard::original_device;
    using DeviceGuard::set_index;

  private:
    static Device checked(Device device) {
        TORCH_CHECK(device.is_cuda(),
                    "CUDAGuardImpl initialized with non-CUDA DeviceType: ", device.type());
        return device;
    }
};

struct OptionalCUDAGuard : handrail::light::OptionalGuard<CUDAGuard> {
    OptionalCUDAGuard() = default;
    explicit OptionalCUDAGuard(std::optional<Device> device) : OptionalGuard(device) {}
    explicit OptionalCUDAGuard(std::optional<DeviceIndex> index) {
        if (index)
            set_index(*index);
    }

    void set_device(Device device) {
        reset_device(device);
    }
    void set_index(DeviceIndex index) {
        reset_device(Device(DeviceType::CUDA, index));
    }
};

class CUDAStream {
  public:
    CUDAStream(cudaStream_t stream, DeviceIndex index) : stream_(stream), index_(index) {}
    inline explicit CUDAStream(Stream stream);

    inline Stream unwrap() const;
    inline operator Stream() const;
    cudaStream_t stream() const {
        return stream_;
    }
    operator cudaStream_t() const {
        return stream_;
    }
    DeviceIndex device_index() const {
        return index_;
    }
    DeviceType device_type() const {
        return DeviceType::CUDA;
    }
    Device device() const {
        return Device(DeviceType::CUDA, index_);
    }
    bool operator==(const CUDAStream &other) const {
        return stream_ == other.stream_ && index_ == other.index_;
    }
    bool operator!=(const CUDAStream &other) const {
        return !(*this == other);
    }

    void synchronize() const {
        const CUDAGuard guard(index_);
        stream_synchronize(stream_);
    }
    bool query() const {
        const CUDAGuard guard(index_);
        return handrail::light::is_ready(cudaStreamQuery(stream_));
    }

  private:
    cudaStream_t stream_;
    DeviceIndex index_;
};

inline CUDAStream getCurrentCUDAStream(DeviceIndex index = -1) {
    index = handrail::light::chosen_gpu(index);
#if HR_CPU_DEVICE
    return {reinterpret_cast<cudaStream_t>(HR_CALL(int64_t, "cuda:current_stream")), index};
#else
    return {static_cast<cudaStream_t>(hri_extension_host->current_stream(index)), index};
#endif
}

inline CUDAStream getDefaultCUDAStream(DeviceIndex index = -1) {
    return {nullptr, handrail::light::chosen_gpu(index)};
}
inline CUDAStream getStreamFromExternal(cudaStream_t stream, DeviceIndex index) {
    return {stream, index};
}

inline CUDAStream getStreamFromPool(int priority, DeviceIndex index = -1) {
    index = handrail::light::chosen_gpu(index);
    const int64_t address =
        HR_CALL(int64_t, "cuda:pooled_stream", int64_t{index}, int64_t{priority});
    return {reinterpret_cast<cudaStream_t>(address), index};
}

inline CUDAStream getStreamFromPool(bool isHighPriority = false, DeviceIndex index = -1) {
    return getStreamFromPool(isHighPriority ? INT8_MIN : 0, index); /* PyTorch clamps it */
}

inline void setCurrentCUDAStream(CUDAStream stream) {
    HR_CALL(void, "cuda:set_stream", int64_t{stream.device_index()},
            reinterpret_cast<int64_t>(stream.stream()));
}

class CUDAStreamGuard {
  public:
    explicit CUDAStreamGuard(CUDAStream stream)
        : original_(getCurrentCUDAStream(cuda::current_device())), current_(stream),
          replaced_(getCurrentCUDAStream(stream.device_index())), device_(stream.device_index()) {
        setCurrentCUDAStream(stream);
    }
    inline explicit CUDAStreamGuard(Stream stream);
    ~CUDAStreamGuard() {
        try {
            setCurrentCUDAStream(replaced_);
        } catch (const Error &) { // NOLINT(bugprone-empty-catch): the next CUDA call reports it
        }
    }

    void reset_stream(CUDAStream stream) {
        setCurrentCUDAStream(replaced_);
        device_.set_index(stream.device_index());
        replaced_ = getCurrentCUDAStream(stream.device_index());
        setCurrentCUDAStream(current_ = stream);
    }
    CUDAStream original_stream() const {
        return original_;
    }
    CUDAStream current_stream() const {
        return current_;
    }
    Device original_device() const {
        return device_.original_device();
    }
    Device current_device() const {
        return device_.current_device();
    }

  private:
    CUDAStream original_, current_, replaced_;
    CUDAGuard device_;
};

} // namespace c10::cuda

/* A stream of any device in PyTorch. Here, only a CUDAStream makes one. */
class c10::Stream {
  public:
    Device device() const {
        return cuda_.device();
    }
    DeviceIndex device_index() const {
        return cuda_.device_index();
    }
    DeviceType device_type() const {
        return DeviceType::CUDA;
    }
    void synchronize() const {
        cuda_.synchronize();
    }
    bool operator==(const Stream &other) const {
        return cuda_ == other.cuda_;
    }
    bool operator!=(const Stream &other) const {
        return cuda_ != other.cuda_;
    }

  private:
    friend cuda::CUDAStream;
    Stream(cudaStream_t stream, DeviceIndex index) : cuda_(stream, index) {}
    cuda::CUDAStream cuda_;
};

inline c10::cuda::CUDAStream::CUDAStream(Stream stream) : CUDAStream(stream.cuda_) {}
inline c10::Stream c10::cuda::CUDAStream::unwrap() const {
    return {stream_, index_};
}
inline c10::cuda::CUDAStream::operator c10::Stream() const {
    return unwrap();
}
inline c10::cuda::CUDAStreamGuard::CUDAStreamGuard(Stream stream)
    : CUDAStreamGuard(CUDAStream(stream)) {}

namespace at {

inline void Tensor::record_stream(Stream stream) const {
    HR_CALL(void, "cuda:record_stream", *this, int64_t{stream.device_index()},
            reinterpret_cast<int64_t>(c10::cuda::CUDAStream(stream).stream()));
}

template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
C10_HOST_DEVICE T ceil_div(T a, T b) {
    return (a + b - 1) / b;
}
template <class T> C10_HOST_DEVICE T round_up(T a, T b) {
    return at::ceil_div(a, b) * b;
}
} // namespace at

/* PyTorch has dropped these two. The empty pack lets an extension's own definition win. */
template <class T, class... None> C10_HOST_DEVICE T THCCeilDiv(T a, T b, None...) {
    return (a + b - 1) / b;
}

namespace at::cuda {

using namespace c10::cuda;

template <class T, class... None> C10_HOST_DEVICE T ATenCeilDiv(T a, T b, None...) {
    return (a + b - 1) / b;
}

inline bool is_available() {
    return device_count() > 0;
}
inline int64_t getNumGPUs() {
    return device_count();
}

inline cudaDeviceProp *getDeviceProperties(DeviceIndex index) {
    static cudaDeviceProp *hr_known[INT8_MAX + 1];
    const int gpu = static_cast<uint8_t>(handrail::light::chosen_gpu(index));
    cudaDeviceProp *properties = __atomic_load_n(&hr_known[gpu], __ATOMIC_ACQUIRE);
    if (!properties) {
        cudaDeviceProp found;
        C10_CUDA_CHECK(cudaGetDeviceProperties(&found, gpu));
        properties = new cudaDeviceProp(found);
        __atomic_store_n(&hr_known[gpu], properties, __ATOMIC_RELEASE);
    }
    return properties;
}

inline cudaDeviceProp *getCurrentDeviceProperties() {
    return getDeviceProperties(-1);
}
inline int warp_size() {
    return getCurrentDeviceProperties()->warpSize;
}

/* PyTorch's own, on the current stream. */
inline cublasContext *getCurrentCUDABlasHandle() {
    return reinterpret_cast<cublasContext *>(HR_CALL(int64_t, "cuda:blas_handle"));
}

} // namespace at::cuda

/* In PyTorch, torch::cuda is at::cuda until torch/cuda.h is included. */
namespace torch::cuda {
using namespace at::cuda;
}
