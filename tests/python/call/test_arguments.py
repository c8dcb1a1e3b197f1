"""The argument rules, seen through host functions, which run with or without a GPU."""

import ctypes
import gc
import pydoc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import backends
import handrail as hr
from handrail._call.declarations import Declaration
from handrail._call.overloads import Overloads
from loading import SOURCES, device, needs_cxx

pytestmark = needs_cxx

MIXED = np.dtype([("tag", "i1"), ("weight", "f4"), ("total", "f8")], align=True)


@pytest.fixture(scope="module")
def host():
    return hr.load(SOURCES / "host.cpp")


def refused(match):
    return pytest.raises(hr.ArgumentError, match=match)


@pytest.mark.parametrize("name", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_integers_arrive_whole_or_are_refused(host, name):
    echo, limits = host[f"echo_{name}"], np.iinfo(name)
    for value in (limits.min, 0, limits.max, np.int8(5), True):
        assert echo(value) == value
    for value in (limits.min - 1, limits.max + 1, 1 << 200, -(1 << 200)):
        with refused(rf"value is .* does not fit .*\({limits.min} to {limits.max}\)"):
            echo(value)
    for value in (1.0, np.float32(1), "1", None, np.ones(1, name), 1j):
        with refused("value is .* Pass an integer"):
            echo(value)


def test_bools_and_enums(host):
    assert host.echo_bool(np.True_) is True
    assert host.echo_bool(0) is False
    assert host.echo_colour(host.Colour.Blue) == 200
    for call in (lambda: host.echo_bool(2), lambda: host.echo_colour(256)):
        with refused("does not fit"):
            call()


@given(st.floats(allow_nan=False) | st.floats(-7e4, 7e4) | st.floats(-1e-4, 1e-4))
def test_floats_round_to_their_width(host, value):
    with np.errstate(over="ignore"):
        assert host.echo_float64(value) == value
        assert host.echo_float32(value) == np.float32(value)
        assert host.echo_float16(value) == np.float16(value)
        single = np.float32(value)
        assert host.echo_bfloat16(single) == float(single.astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_narrow_float_and_every_tie(host, dtype):
    echo = host[f"echo_{np.dtype(dtype).name}"]
    with np.errstate(all="ignore"):
        exact = np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float64)
        values = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2])
        expected = values.astype(dtype).astype(np.float64)
    np.testing.assert_array_equal([echo(each) for each in values.tolist()], expected)


def test_other_numbers(host):
    assert host.echo_float32(2) == 2.0
    assert host.echo_complex64(1 + 2j) == 1 + 2j
    assert host.echo_complex128(np.float32(3)) == 3
    assert host.many(*range(18)) == sum(range(16)) + 1600 + 17000
    for value in ("2", 1j, None, np.ones(1)):
        with refused("Pass a real number"):
            host.echo_float64(value)
    with refused("too large"):
        host.echo_float64(10**400)


def test_count_order_and_keywords(host):
    x = np.arange(4.0)
    assert host.sum(n=3, x=x) == host.sum(x, n=3) == 3
    with refused(r"sum: .*got 1: n is missing.\n  double sum\(const double \*x, size_t n\)"):
        host.sum(x)
    with refused("takes 2 arguments, and got 3"):
        host.sum(x, 1, 2)
    with refused(r"n is an array of shape \(4,\)"):
        host.sum(4, x)
    with refused("no parameter stream.*configure"):
        host.sum(x, 1, stream=None)
    with refused("both by position and by name"):
        host.sum(x, x=x)
    with refused("not a kernel"):
        host.sum[1, 1](x, 1)


@pytest.mark.parametrize("backend", backends.ALL[:3])
def test_arrays_of_each_framework(host, backend):
    x = backend().put(np.array([1, 5, 2], np.float32))
    assert host.largest(x, 3, 0) == 5


def test_an_output_is_never_a_hidden_copy(host):
    source, out = np.arange(4.0), np.zeros(4)
    frozen = np.zeros(4)
    frozen.flags.writeable = False
    for wrong, match in [
        (np.zeros(4, np.int64), "to has dtype int64.*double.*float64"),
        ([0.0] * 4, "to is a list.*would be lost"),
        (0.0, "would be lost"),
        (out.ctypes.data, r"hr\.address"),
        (frozen, r"to is read-only.*declare\(reads"),
        (np.zeros(8)[::2], r"to is not contiguous.*hr\.strided"),
        (np.zeros((2, 2), order="F"), "not contiguous"),
        (np.zeros(33, np.uint8)[1:].view(np.float64), "aligned"),
        (np.zeros(4, ">f8"), "byte order"),
        ("text", "str"),
        (object(), "not an array"),
    ]:
        with refused(match):
            host.copy(source, wrong, 4)
    host.copy(source, hr.address(out.ctypes.data), 4)
    np.testing.assert_array_equal(out, source)


def test_strided_still_checks_the_rest(host):
    x = np.arange(8.0)[::-2]
    assert host.where(hr.strided(x)) == x.ctypes.data
    with refused("dtype float32"):
        host.sum(hr.strided(np.ones(4, np.float32)[::2]), 1)
    for value in (-1, 1 << 64, 1.0):
        with refused("address"):
            hr.address(value)


def test_const_pointers_take_more(host):
    assert host.sum(np.frombuffer(np.ones(3).tobytes()), 3) == 3
    assert host.sum([1, 2.5], 2) == 3.5
    assert host.sum(list(range(5000)), 5000) == sum(range(5000))
    assert host.sum(7, 1) == 7
    assert host.sum(None, 0) == host.sum(np.empty((0, 3)).T, 0) == 0
    assert host.by_reference((0, 0, 3), 2) == 6
    with refused(r"x\[1\] is the str"):
        host.sum([1, "2"], 2)
    with refused("cannot be NULL"):
        host.by_reference(None, 2)


def test_void_pointers_take_any_dtype(host):
    for array in (np.zeros(2, np.int16), np.zeros(2, MIXED), np.zeros(2, "U3")):
        assert host.where(array) == array.ctypes.data
    assert host.where(None) == 0


def test_strings(host):
    assert host.skip("größe", 2) == "öße"
    assert host.skip(b"abc", 1) == "bc"
    assert host.skip(None, 0) is None
    assert host.skip(host.new("const char *", "kept" * 2), 4) == "kept"
    with refused("NUL"):
        host.skip("a\0b", 0)


def test_structs_in_the_compilers_layout(host):
    mixed = {"tag": -3, "weight": 0.5, "total": 1e100}
    large = {"parts": [mixed, mixed | {"tag": 9}], "grid": [[1, 2], [3, 4]]}
    assert host.echo_mixed(mixed) == host.echo_mixed((-3, 0.5, 1e100)) == mixed
    assert host.echo_mixed(host.new("Mixed", mixed)) == mixed
    assert host.echo_large(large) == large
    assert host.echo_packed((1, 1 << 30)) == {"tag": 1, "count": 1 << 30}
    assert host.echo_derived(mixed | {"extra": 7}) == mixed | {"extra": 7}
    with refused("lacks total and has the unknown field sum"):
        host.echo_mixed({"tag": 0, "weight": 0, "sum": 0})
    with refused("has 2 items.*tag, weight, total"):
        host.echo_mixed((1, 2))
    with refused(r"value\.parts\[1\]\.tag is 300"):
        host.echo_large(large | {"parts": [mixed, mixed | {"tag": 300}]})


def test_pointer_fields_follow_the_rules(host):
    assert host.sum_span({"data": np.arange(4.0), "count": 4}) == 6
    with refused(r"span\.data has dtype int64"):
        host.sum_span((np.arange(4), 4))


def test_a_cell_keeps_the_arrays_that_it_points_to(host):
    data = np.arange(4.0)
    alive, cell = weakref.ref(data), host.new("Span", (data, 4))
    del data
    gc.collect()
    assert host.sum_span(cell) == 6
    with refused("count"):
        cell.value = (None, -1)
    assert host.sum_span(cell) == 6
    cell.value = (None, 0)
    assert alive() is None


def test_structured_arrays(host):
    items = np.array([(0, 1, 2), (0, 3, 4)], MIXED)
    assert host.sum_mixed(items, 2) == host.sum_mixed([(0, 1, 2), (0, 3, 4)], 2) == 10
    assert host.echo_mixed(items[1])["total"] == 4
    packed = np.zeros(2, [("tag", "i1"), ("weight", "f4"), ("total", "f8")])
    with refused(r"not the layout of const Mixed.*'offsets': \[0, 4, 8\]"):
        host.sum_mixed(packed, 2)
    with refused("structured array"):
        host.sum_mixed(np.zeros(4), 2)
    with refused("not the layout"):
        host.sum(items, 2)


def test_lists_of_arrays(host):
    assert host.sum_rows([np.ones(3), np.full(3, 2.0)], 2, 3) == 9
    assert host.sum_rows([np.ones(1)] * 200, 200, 1) == 200
    with refused(r"rows\[1\] has dtype float32"):
        host.sum_rows([np.ones(3), np.ones(3, np.float32)], 2, 3)
    with refused("a list of arrays"):
        host.sum_rows(np.ones((2, 3)), 2, 3)


def test_cells_pass_by_address_or_by_value(host):
    quotient, remainder = host.new("int"), host.new("int32_t")
    host.divide(host.new("long", 17), 5, quotient, remainder)
    assert (quotient.value, remainder.value) == (3, 2)
    with refused("quotient is <cell of long: 0>"):
        host.divide(17, 5, host.new("long"), remainder)
    with refused("unknown"):
        host.new("Missing")


def test_handles_keep_their_type(host):
    handle = host.new("Counter *")
    assert handle.value is None
    host.open_counter(handle, 41)
    with refused(r"cell of Other \*"):
        host.close_counter(host.other())
    assert host.close_counter(handle) == 41


def test_exceptions_become_python_ones(host):
    with pytest.raises(hr.LibraryError, match=r"fail: C\+\+ threw std::out_of_range: index 7 of 3"):
        host.fail(0)
    with pytest.raises(hr.LibraryError, match="threw int"):
        host.fail(1)


def test_overloads(host):
    which = host.outer.inner.which
    assert which is not None and host["outer::inner::which"](1, 2) == "two"
    arguments = [True, 1, 1 << 40, np.float32(1), 1.0, np.ones(1, np.float32), np.int64(1)]
    expected = ["bool", "int", "long", "float", "double", "float *", "long"]
    assert [which(each) for each in arguments * 2] == expected * 2
    with refused(r"(?s)No overload .* \(int16 array\).*which\(int arg0, int arg1\)"):
        which(np.ones(1, np.int16))


def test_templates(host):
    assert host.largest(floor=2, n=2, x=np.array([1.5, 0.5])) == 2.0
    assert host.add(2, 3) == 5
    assert host.add.specialize(np.uint8)(200, 100) == 44
    with refused("no instance"):
        host.add(1, 2.0)
    with refused("not a template argument"):
        host.add.specialize("int>; int x = f<int")
    with refused("not a template"):
        host.sum.specialize("int")


@pytest.mark.parametrize("name", ["string", "owner", "long_double", "anything"])
def test_what_cannot_be_passed_is_listed_and_never_guessed(host, name):
    assert f"takes_{name}" in dir(host)
    with refused("cannot be called from Python"):
        host[f"takes_{name}"](0)


def test_declared_sizes_and_reads(host):
    frozen, out = np.frombuffer(np.ones(6).tobytes()), np.zeros(6)
    copy = host.copy.declare(sizes={"from": "n", "to": "max(n, 2) if n > 0 else 0"}, reads=["from"])
    copy(frozen, out, 6)
    copy(None, None, 0)
    assert out.sum() == 6
    for arguments, match in [
        ((frozen, out, 7), "from has 6 elements, but it needs n = 7"),
        ((frozen, out[:1], 1), "to has 1 elements"),
        ((frozen, None, 1), "it is None"),
    ]:
        with refused(match):
            copy(*arguments)
    with refused("overflows or divides by zero"):
        host.copy.declare(sizes={"to": "6 // n"})(out, out, 0)


def test_every_size_of_a_parameter_holds(host):
    total = host.sum.declare(sizes={"x": "n"}).declare(sizes={"x": 2})
    assert total(np.ones(3), 3) == 3
    for count, n, match in [(3, 4, "needs n = 4"), (1, 1, "needs 2 = 2")]:
        with refused(match):
            total(np.ones(count), n)


def test_an_extent_spares_null(host):
    (plain,) = host.sum._overloads.listed
    x, n = plain.signature.parameters
    signature = plain.signature._replace(parameters=(x._replace(extent="4"), n))
    total = hr.Function(Overloads("sum", [plain._replace(signature=signature)], Declaration()))
    assert (total(np.ones(4), 4), total(None, 0)) == (4, 0)
    for short in (np.ones(2), np.ones(0), [1, 2], host.new("double")):
        with refused("x has . elements, but it needs 4"):
            total(short, 0)
    with refused("it is None"):
        total.declare(sizes={"x": "n"})(None, 1)


@pytest.mark.parametrize(
    ("declaration", "match"),
    [
        ({"sizes": {"x": "m"}}, "m, which is not an integer parameter"),
        ({"sizes": {"x": "__import__('os')"}}, "not a formula"),
        ({"sizes": ["x"]}, "sizes must map"),
        ({"reads": ["n"]}, "n, which is not a pointer"),
        ({"writes": ["x.y"]}, "x.y, which is not a pointer"),
        ({"device": ["x"], "host": ["x"]}, "both"),
    ],
)
def test_wrong_declarations(host, declaration, match):
    with refused(match):
        host.sum.declare(**declaration)


@pytest.mark.cuda
def test_declared_residence(host):
    on_gpu = device([1, 2], np.float64)
    with refused("x is in GPU memory"):
        host.sum.declare(host=["x"])(on_gpu, 2)
    with refused("x is in host memory"):
        host.sum.declare(device=["x"])(np.ones(2), 2)


def test_a_tensor_that_autograd_tracks_is_refused(host):
    torch = pytest.importorskip("torch")
    with refused("x requires grad"):
        host.sum(torch.ones(2, dtype=torch.float64, requires_grad=True), 2)


def test_signatures_are_shown(host):
    assert str(host.divide.signature) == "void divide(int a, int b, int *quotient, int &remainder)"
    assert {"sum", "outer", "largest", "Colour"} <= set(dir(host))
    assert "method" not in dir(host)
    assert str(host.sum.signature) in pydoc.render_doc(host)
    assert str(host.sum.signature) in pydoc.render_doc(host.sum)
    with pytest.raises(AttributeError, match=r"no summ\. Did you mean sum"):
        _ = host.summ


def test_calls_leak_no_references(host):
    x = np.ones(3)
    before = sys.getrefcount(x)
    for _ in range(10):
        host.sum_rows([x, hr.strided(x)], 2, 3)
        host.largest(x, 3, 0)
        with refused("n is"):
            host.sum(x, -1)
    gc.collect()
    assert sys.getrefcount(x) == before


def test_threads(host):
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda n: host.sum(np.ones(n), n), range(500)))
    assert totals == list(range(500))


def test_ctypes_buffers_and_pointers(tmp_path):
    (tmp_path / "a.c").write_text(
        "struct pair { int count; float weight; };\n"
        "void mark(char *text) { text[1] = '!'; }\n"
        "float weigh(struct pair *pairs) { return pairs[1].count * pairs[1].weight; }\n"
    )
    mod, text = hr.load(tmp_path / "a.c"), ctypes.create_string_buffer(b"abc")
    mod.mark(text)
    assert text.value == b"a!c"

    class Pair(ctypes.Structure):
        _fields_ = (("count", ctypes.c_int), ("weight", ctypes.c_float))

    pairs = (Pair * 2)((0, 0), (3, 0.5))
    assert mod.weigh(pairs) == 1.5
    with refused("has dtype .S1, which is not the layout of"):
        mod.weigh(text)
    for pointer in (ctypes.c_void_p(8), ctypes.cast(pairs, ctypes.POINTER(Pair))):
        with refused("pairs is a ctypes pointer.*hr.address"):
            mod.weigh(pointer)


@pytest.mark.parametrize(
    "pointer", ["hr.address(8)", pytest.param("device([1, 0], 'i1')", marks=pytest.mark.cuda)]
)
def test_a_char_pointer_that_the_host_cannot_read_is_not_followed(run_python, pointer):
    printed = run_python(f"""
        import numpy as np, handrail as hr
        from loading import SOURCES, device
        host, pointer = hr.load(SOURCES / "host.cpp"), {pointer}
        print(type(host.skip(pointer, 0).value), type(host.new("const char *", pointer).value))
    """)
    assert printed == "<class 'int'> <class 'int'>\n"
