// at::globalContext(): PyTorch's settings for determinism and precision.
#pragma once

#include <handrail/guards.h>

namespace at {

class Context {
  public:
#define HR_LIGHT_FLAG(getter, setter, name)             \
    bool getter() const {                               \
        return HR_CALL(bool, "tensors:flag", name);     \
    }                                                   \
    void setter(bool value) {                           \
        HR_CALL(void, "tensors:set_flag", name, value); \
    }
    HR_LIGHT_FLAG(allowTF32CuBLAS, setAllowTF32CuBLAS, "cublas_allow_tf32")
    HR_LIGHT_FLAG(allowTF32CuDNN, setAllowTF32CuDNN, "cudnn_allow_tf32")
    HR_LIGHT_FLAG(benchmarkCuDNN, setBenchmarkCuDNN, "cudnn_benchmark")
    HR_LIGHT_FLAG(deterministicCuDNN, setDeterministicCuDNN, "cudnn_deterministic")
    HR_LIGHT_FLAG(userEnabledCuDNN, setUserEnabledCuDNN, "cudnn_enabled")
#undef HR_LIGHT_FLAG

    bool deterministicAlgorithms() const {
        return HR_CALL(bool, "tensors:flag", "deterministic_algorithms");
    }
    bool deterministicAlgorithmsWarnOnly() const {
        return HR_CALL(bool, "tensors:flag", "deterministic_algorithms_warn_only");
    }
    static void alertNotDeterministic(std::string_view caller) {
        HR_CALL(void, "tensors:alert_not_deterministic", caller);
    }
};

inline Context &globalContext() {
    static Context hr_context;
    return hr_context;
}

} // namespace at
