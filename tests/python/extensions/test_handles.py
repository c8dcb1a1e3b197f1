"""Tensors that the code derives, keeps or hands back to Python."""

import pytest

import handrail as hr
from extensions import extension

torch = pytest.importorskip("torch")

SOURCE = """
static at::Tensor held;
float second(const at::Tensor &x) { return x.data_ptr<float>()[1]; }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("hold", [](at::Tensor x) { held = x; });
    m.def("second_held", [] { return second(held); });
    m.def("detached", [](at::Tensor x) { return second(x.detach()); });
    m.def("reshaped", [](at::Tensor x) { return second(x.reshape({-1})); });
    m.def("transposed", [](at::Tensor x) { return second(x.t().unsqueeze(0).detach()); });
    m.def("size_after", [](py::function f, at::Tensor x) { f(x); return x.size(0); });
    m.def("held_sizes", [](py::function f) {
        const int64_t before = held.size(0);
        f();
        return std::make_pair(before, held.size(0));
    });
    m.def("rethrow", [](at::Tensor x) {
        try { x.view({7, 7}); } catch (...) { try { x[9]; } catch (...) {} throw; }
    });
    m.def("divided", [](at::Tensor x) { return at::div(x, x + x, std::nullopt); });
    m.def("drawn", [] { return at::randint(5, {2}, at::TensorOptions(at::kCPU)); });
}
"""


@pytest.fixture(scope="module")
def module():
    return extension(SOURCE)


@pytest.mark.parametrize("name", ["detached", "reshaped"])
def test_strides_that_a_temporary_inherits_are_checked(module, name):
    x = torch.arange(6.0)
    assert getattr(module, name)(x) == 1
    with pytest.raises(hr.ArgumentError, match=r"\(\) is not contiguous"):
        getattr(module, name)(x[::2])


def test_strides_that_the_code_chose_pass(module):
    assert module.transposed(torch.arange(6.0).view(2, 3)) == 1


def test_a_held_tensor_that_was_shrunk_fails_only_where_it_is_read(module):
    x = torch.ones(100)
    module.hold(x)
    x.untyped_storage().resize_(4)
    assert module.detached(torch.ones(2)) == 1
    with pytest.raises(RuntimeError, match="data is not allocated"):
        module.second_held()
    module.hold(torch.ones(2))
    assert module.second_held() == 1


def test_a_tensor_follows_what_a_callback_does_to_it(module):
    assert module.size_after(lambda x: x.resize_(100), torch.ones(2)) == 100


def test_an_error_that_is_thrown_again_is_not_taken_for_a_later_one(module):
    with pytest.raises(RuntimeError, match=r"shape '\[7, 7\]' is invalid"):
        module.rethrow(torch.ones(2))


def test_an_absent_option_is_not_the_schemas_default(module):
    assert module.divided(torch.ones(1)).item() == 0.5
    assert module.drawn().dtype == torch.ops.aten.randint.default(5, [2], dtype=None).dtype


def test_a_held_tensor_follows_a_callback_and_each_later_change(module):
    x = torch.ones(2)
    module.hold(x)
    assert module.held_sizes(lambda: x.resize_(5)) == (2, 5)
    for _ in range(2):
        module.detached(torch.ones(2))
        x.resize_(len(x) + 1)
    assert module.held_sizes(lambda: None) == (7, 7)
