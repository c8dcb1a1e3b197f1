// The guards that turn autograd off and on.
#pragma once

#include <handrail/values.h>

namespace handrail::light {

// Stays inside one of PyTorch's context managers for as long as it lives.
class Mode {
  public:
    Mode(std::string_view name, bool flag) {
        static void *site;
        inside_ = call_.run(&site, "tensors:enter", {call_(name), call_(flag)});
    }
    ~Mode() {
        static void *site;
        hr_ext_value result;
        if (!hri_extension_host->call(&site, "tensors:leave", false, &inside_, 1, &result))
            hri_extension_host->discard(&result);
    }

  private:
    Call call_;
    hr_ext_value inside_;
};

} // namespace handrail::light

namespace c10 {

struct GradMode {
    static bool is_enabled() {
        return HR_CALL(bool, "tensors:is_grad_enabled");
    }
    static void set_enabled(bool flag) {
        HR_CALL(void, "tensors:set_grad_enabled", flag);
    }
};

struct AutoGradMode : private handrail::light::Mode {
    AutoGradMode(bool flag) : Mode("grad", flag) {}
};

struct NoGradGuard : AutoGradMode {
    NoGradGuard() : AutoGradMode(false) {}
};

struct InferenceMode : private handrail::light::Mode {
    InferenceMode(bool flag = true) : Mode("inference", flag) {}
    static bool is_enabled() {
        return HR_CALL(bool, "tensors:is_inference_mode_enabled");
    }
};

} // namespace c10

namespace at {

struct AutoDispatchBelowAutograd : private handrail::light::Mode {
    AutoDispatchBelowAutograd() : Mode("below autograd", true) {}
};

struct AutoDispatchBelowADInplaceOrView : private handrail::light::Mode {
    AutoDispatchBelowADInplaceOrView() : Mode("below views", true) {}
};

struct AutoNonVariableTypeMode : AutoDispatchBelowAutograd {
    AutoNonVariableTypeMode(bool flag = true) {
        TORCH_INTERNAL_ASSERT(flag);
    }
};

} // namespace at

namespace torch::autograd {
using c10::AutoGradMode;
using c10::GradMode;
} // namespace torch::autograd
