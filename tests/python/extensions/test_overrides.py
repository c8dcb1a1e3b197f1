"""`__torch_function__` sees an extension's calls of Python, and none of its C++ operations."""

import pytest

from extensions import ROUTES, extension

torch = pytest.importorskip("torch")

SOURCE = """
static at::Tensor held;
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("made", [] { return at::ones({2}); });
    m.def("work", [](at::Tensor x) { at::NoGradGuard guard; return at::cat({x, x})[0] + 1; });
    m.def("rank", [](at::Tensor x) { return x.dim(); });
    m.def("bad", [](at::Tensor x) { return x.view({7, 7}); });
    m.def("around", [](py::function f, at::Tensor x) { return f(x + 1).cast<at::Tensor>() * 2; });
    m.def("hold", [](at::Tensor x) { held = x; });
    m.def("with_held", [] { return held + held.numel(); });
}
"""


@pytest.fixture(scope="module", params=ROUTES)
def module(request):
    return extension(SOURCE, headers=request.param)


class Watching(torch.overrides.TorchFunctionMode):
    def __init__(self):
        self.seen = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen.append(func)
        return func(*args, **kwargs or {})


def test_the_default_device_is_pythons_alone(module):
    with torch.device("meta"):
        assert (module.made().device.type, torch.ones(1).device.type) == ("cpu", "meta")


def test_a_mode_sees_only_callbacks(module):
    x, unusual = torch.ones(2), torch.ones(0, 3)
    with Watching() as mode:
        module.work(x)
        module.rank(unusual)
        with pytest.raises(RuntimeError, match="invalid"):
            module.bad(x)
        module.around(torch.neg, x)
    assert mode.seen == [torch.neg]


def test_so_does_a_subclass(module):
    seen = []

    class Marked(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    x = torch.ones(2).as_subclass(Marked)
    module.hold(x)
    results = [module.work(x), module.with_held(), module.around(lambda _: torch.neg(x), x)]
    assert (seen, set(map(type, results))) == ([torch.neg], {torch.Tensor})
