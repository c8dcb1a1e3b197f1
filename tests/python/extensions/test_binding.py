"""PYBIND11_MODULE with the light headers behaves as it does with pybind11."""

import copy
import gc
import importlib
import json
import math
import pickle
import sys

import pytest

import handrail as hr
from extensions import ROUTES, extension
from handrail._call.extensions import overloads

torch = pytest.importorskip("torch")

SOURCE = r"""
#include <torch/extension.h>

using namespace pybind11::literals;

torch::Tensor scale(const torch::Tensor &x, double by, int64_t plus) { return x * by + plus; }
torch::Tensor &same(torch::Tensor &x) { return x; }
int narrow(int value) { return value; }
std::string which(double) { return "float"; }
std::string which(int64_t) { return "int"; }
std::string which(torch::Tensor, torch::Tensor) { return "tensors"; }
template <class T> T twice(T value) noexcept { return 2 * value; }
int64_t total(at::IntArrayRef sizes, std::optional<at::IntArrayRef> more) {
    int64_t sum = 0;
    for (int64_t size : sizes) sum += size;
    return sum + (more ? more->size() * 100 : 0);
}

void fail(const std::string &how) {
    TORCH_CHECK(how != "check", "checked ", 1);
    TORCH_CHECK_INDEX(how != "index", "indexed");
    TORCH_CHECK_VALUE(how != "value", "valued");
    if (how == "invalid") throw std::invalid_argument("invalid");
    if (how == "range") throw std::out_of_range("range");
    if (how == "overflow") throw std::overflow_error("overflow");
    if (how == "memory") throw std::bad_alloc();
    if (how == "logic") throw std::logic_error("logic");
    if (how == "key") throw py::key_error("key");
    if (how == "torch") torch::zeros({2}).select(0, 5);
    throw 7;
}

enum Color { Red, Green = 5 };
enum class Mode { Sum, Max };

static int alive = 0;
struct Counter {
    Counter(int64_t start, int64_t step) : count(start), step(step) { ++alive; }
    explicit Counter(const std::string &text) : Counter(text.size(), 1) {}
    Counter(const Counter &other) : Counter(other.count, other.step) {}
    ~Counter() { --alive; }
    int64_t advance(int64_t times) { return count += step * times; }
    int64_t doubled() const { return 2 * count; }
    int64_t count, step;
};

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.doc() = "A module.";
    m.attr("LIMIT") = 7;
    m.attr("__version__") = "1.0";
    m.def("scale", &scale, "Scales.", py::arg("x"), "by"_a = 2.0, py::arg("plus") = 0);
    m.def("same", same, py::call_guard<py::gil_scoped_release>());
    m.def("narrow", torch::wrap_pybind_function(narrow));
    m.def("which", py::overload_cast<double>(&which));
    m.def("which", static_cast<std::string (*)(int64_t)>(&which));
    m.def("which", py::overload_cast<torch::Tensor, torch::Tensor>(&which));
    m.def("twice", &twice<float>, py::arg("value").noconvert());
    m.def("total", &total, "sizes"_a, "more"_a = py::none());
    m.def("fail", &fail);
    m.def("next", [count = 10]() mutable { py::gil_scoped_release released; return ++count; });
    m.def("marks", [](int a, int b, int c) { return std::make_tuple(a, b, c); },
          "a"_a, py::pos_only(), "b"_a, py::kw_only(), "c"_a = 3);
    m.def_submodule("inner", "Inside.").def("one", [] { return 1; });

    py::enum_<Color>(m, "Color").value("Red", Red).value("Green", Green).export_values();
    py::enum_<Mode>(m, "Mode").value("Sum", Mode::Sum).value("Max", Mode::Max);
    m.def("other", [](Mode mode) { return mode == Mode::Sum ? Mode::Max : Mode::Sum; },
          "mode"_a = Mode::Sum);

    py::class_<Counter>(m, "Counter")
        .def(py::init<int64_t, int64_t>(), "start"_a, "step"_a = 1)
        .def(py::init<const std::string &>())
        .def("advance", &Counter::advance, "times"_a = 1)
        .def("copy", [](const Counter &self) { return self; })
        .def("__len__", [](Counter &self) { return self.count; })
        .def_static("alive", [] { return alive; })
        .def_property_readonly("doubled", &Counter::doubled)
        .def_readwrite("count", &Counter::count)
        .def_readonly("step", &Counter::step);
    m.def("reset", [](Counter &counter) { counter.count = 0; });

    m.def("identity", [](py::object anything) { return anything; });
    m.def("push", [](py::list items, torch::Tensor x) { items.append(x); items.append("end"); });
    m.def("summary", [](py::dict options, py::function callback) {
        py::dict result;
        int64_t sum = 0;
        for (auto item : options["items"].cast<py::list>()) sum += item.cast<int64_t>();
        result["sum"] = callback(sum);
        result["pair"] = py::make_tuple(options.contains("items"), py::none());
        result["pi"] = py::module_::import("math").attr("pi");
        return result;
    });
    m.def("last", [](std::vector<py::object> items) { return std::make_tuple(items.back(), 1); });
}
"""


@pytest.fixture(scope="module", params=ROUTES)
def m(request):
    return extension(SOURCE, headers=request.param)


@pytest.fixture(scope="module")
def light():
    return extension(SOURCE)


def test_keywords_and_defaults(m):
    x = torch.tensor([1.0, 2.0])
    assert m.scale(x, 3, 1).tolist() == [4, 7]
    assert m.scale(x).tolist() == [2, 4]
    assert m.scale(plus=1, x=x).tolist() == [3, 5]
    assert m.same(x) is x
    assert (m.total([1, 2]), m.total((1, 2), more=[0, 0])) == (3, 203)
    assert m.marks(1, b=2) == (1, 2, 3)
    assert m.marks(1, 2, c=4) == (1, 2, 4)
    assert (m.next(), m.next(), m.twice(1.5), m.narrow(-5)) == (11, 12, 3, -5)


def test_an_exact_overload_beats_an_earlier_one_that_converts(m):
    x = torch.ones(1)
    assert [m.which(1.0), m.which(x, x), m.which(x)] == ["float", "tensors", "float"]
    assert m.which(m.Green) == "int"
    assert m.which(1) == ("float" if overloads.ints_are_exact_floats() else "int")


REFUSED = {
    "scale(1)": "scale() argument 'x' must be torch.Tensor, not int 1\n"
    "  scale(x: torch.Tensor, by: float = 2.0, plus: int = 0) -> torch.Tensor",
    "scale(x, 1, 0.5)": "argument 'plus' must be int, not float 0.5",
    "scale()": "is missing argument 'x'",
    "scale(x, x=x)": "got argument 'x' twice",
    "scale(x, times=2)": "has no keyword argument 'times'",
    "narrow(2**40)": "is out of the range of its C++ type",
    "marks(1, 2, 3)": "takes 2 positional arguments, not 3\n  marks(a: int, /, b: int, *, c: int",
    "marks(a=1, b=2)": "has no keyword argument 'a'",
    "twice('1')": "argument 'value' must be float, not str",
    "twice(x)": "argument 'value' must be float, not Tensor",
    "total([1, 'a'])": "argument 'sizes' must be list[int], not list of int and str",
    "which('a')": "no overload of which() takes these arguments",
    "other(0)": "argument 'mode' must be Mode, not int 0",
    "other(Color.Red)": "must be Mode, not Color",
    "reset(x)": "must be Counter, not Tensor",
    "Counter(1.5)": "no overload of Counter()",
    "push((), x)": "must be list, not tuple",
}


@pytest.mark.parametrize("call", REFUSED)
def test_refusals_are_type_errors(m, call):
    with pytest.raises(TypeError):
        eval(call, {**vars(m), "x": torch.ones(1)})


@pytest.mark.parametrize("call", REFUSED)
def test_refusals_name_the_argument(light, call):
    with pytest.raises(hr.ArgumentError) as refused:
        eval(call, {**vars(light), "x": torch.ones(1)})
    assert REFUSED[call] in str(refused.value)


@pytest.mark.parametrize(
    ("how", "raised", "text"),
    [
        ("check", RuntimeError, "checked 1"),
        ("index", IndexError, "indexed"),
        ("value", ValueError, "valued"),
        ("invalid", ValueError, "invalid"),
        ("range", IndexError, "range"),
        ("overflow", OverflowError, "overflow"),
        ("memory", MemoryError, "bad_alloc"),
        ("logic", RuntimeError, "logic"),
        ("key", KeyError, "key"),
        ("torch", IndexError, "out of range"),
        ("other", RuntimeError, "exception"),
    ],
)
def test_exceptions(m, how, raised, text):
    with pytest.raises(raised, match=text) as caught:
        m.fail(how)
    assert caught.type is raised


def test_the_module(m):
    assert (m.__doc__, m.LIMIT, m.__version__) == ("A module.", 7, "1.0")
    assert (m.inner.one(), m.inner.__doc__) == (1, "Inside.")
    assert (m.scale.__name__, m.scale.__module__) == ("scale", m.__name__)
    assert m.scale.__doc__.startswith("scale(x: torch.Tensor, by: ")
    assert m.scale.__doc__.endswith("\n\nScales.\n")


def test_functions_do_not_bind_as_methods(m):
    class Holder:
        narrow, which = m.narrow, m.which

    assert (Holder().narrow(1), Holder().which(1.0)) == (1, "float")


def test_importing_and_pickling_by_name(light):
    assert importlib.import_module(light.__name__) is light
    assert importlib.import_module(f"{light.__name__}.inner") is light.inner
    assert pickle.loads(pickle.dumps(light.Mode.Max)) == light.Mode.Max
    for function in (light.scale, light.which, light.inner.one, light.Counter.alive):
        assert pickle.loads(pickle.dumps(function)) is function
        assert copy.deepcopy(function) is function


def test_a_call_has_no_python_frame(light):
    frames, x = [], torch.ones(1)
    light.scale(x)  # Its operations are looked up once.
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code))
    try:
        results = light.narrow(3), light.which(x, x), light.scale(plus=1, x=x).item()
    finally:
        sys.setprofile(None)
    assert (results, frames) == ((3, "tensors", 3), [])


def test_enums(m):
    assert m.Green is m.Color.Green
    assert (int(m.Green), m.Green.name, m.Green.value) == (5, "Green", 5)
    assert (str(m.Green), repr(m.Green)) == ("Color.Green", "<Color.Green: 5>")
    assert m.Green == 5
    assert m.Mode.Max != 1
    assert m.narrow(m.Green) == 5
    assert (m.other(), m.other(m.Mode(1))) == (m.Mode.Max, m.Mode.Sum)
    assert list(m.Mode.__members__) == ["Sum", "Max"]
    assert not hasattr(m, "Sum")


def test_classes(m):
    gc.collect()
    before = m.Counter.alive()
    counter = m.Counter(10, step=2)
    assert (counter.advance(), counter.advance(times=3), counter.doubled) == (12, 18, 36)
    other = counter.copy()
    m.reset(counter)
    other.count += 1
    assert (len(counter), other.count, m.Counter("abc").count) == (0, 19, 3)
    for name in ("step", "unknown"):
        with pytest.raises(AttributeError):
            setattr(counter, name, 1)
    with pytest.raises(TypeError):
        copy.copy(counter)
    assert m.Counter.alive() == before + 2
    del counter, other
    gc.collect()
    assert m.Counter.alive() == before


def test_an_instance_that_was_never_constructed_is_refused(light):
    with pytest.raises(TypeError, match="'self' must be Counter"):
        light.Counter.__new__(light.Counter).advance()


def test_python_objects_keep_their_identity(m):
    x, items = torch.ones(1), [b"bytes"]
    for anything in (x, items, b"bytes", None, 2**80, print):
        assert m.identity(anything) is anything
        assert m.last([0, anything])[0] is anything
    m.push(items, x)
    assert items == [b"bytes", x, "end"]
    summary = m.summary({"items": [1, 2]}, lambda total: [total])
    assert summary == {"sum": [3], "pair": (True, None), "pi": math.pi}
    with pytest.raises(KeyError, match="items"):
        m.summary({}, print)
    with pytest.raises(RuntimeError, match="cast"):
        m.summary({"items": ["a"]}, print)
    with pytest.raises(ZeroDivisionError):
        m.summary({"items": []}, lambda total: 1 / total)


def test_an_imported_module_is_not_displaced():
    made = extension('PYBIND11_MODULE(json, m) { m.attr("one") = 1; }', name="json")
    assert made.one == 1
    assert sys.modules["json"] is json


def test_a_type_that_only_pybind11_converts_does_not_compile():
    source = """
    #include <set>
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("f", [](std::set<int> s) { return 1; }); }
    """
    with pytest.raises(hr.CompileError, match="python_class_of"):
        extension(source)
