"""Each limit of docs/limits.md, from both sides. test_fuzz_doctor.py has those of `doctor`."""

import functools
import itertools
import os
from pathlib import Path

import numpy as np
import pytest

import handrail as hr
import loading
from binding import compile_library
from handrail._call import formulas
from handrail._compile import request
from handrail._compile.source import outline, reading
from handrail._compile.source.reading import MAX_SOURCE_BYTES
from handrail._types.nesting import MAX_DEPTH, MAX_PARTS
from producers import DLPack, Tensor

pytestmark = loading.needs_cxx


def refused(match):
    return pytest.raises(hr.ArgumentError, match=match)


@pytest.fixture
def load(tmp_path):
    def load(code, name="a.c", **options):
        (tmp_path / name).write_text(code)
        return (loading.load if name.endswith(".cu") else hr.load)(tmp_path / name, **options)

    return load


@pytest.fixture
def bind(tmp_path):
    def bind(declarations, definitions):
        (tmp_path / "b.h").write_text(declarations)
        (tmp_path / "b.c").write_text(f'#include "b.h"\n{definitions}')
        return hr.bind(compile_library(tmp_path / "b.c", tmp_path / "libb.so"), tmp_path / "b.h")

    return bind


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDRAIL_CACHE_DIR", str(tmp_path / "cache"))


def nested(value, levels):
    return functools.reduce(lambda inner, _: [inner], range(levels), value)


# ---- Arrays ----


def test_rank(load):
    first = load("float first(const float *x) { return *x; }").first
    x = np.full((1,) * 32, 3, np.float32)
    assert hr.matmul(x, x).shape == hr.view(x).to_numpy().shape == x.shape
    assert first(x) == 3
    deeper = DLPack(Tensor.of(x, ndim=33, shape=[1] * 33, strides=None))
    for enter in (first, hr.view, lambda x: hr.matmul(x, x)):
        with refused("[xa] has 33 dimensions, and handrail takes at most 32"):
            enter(deeper)


def test_the_rank_of_an_indexed_view():
    view = hr.view(np.ones(1))
    assert view[(None,) * 31].to_numpy().shape == (1,) * 32
    with refused("indexed view has 33 axes, and handrail takes at most 32"):
        view[(None,) * 32]


def test_bytes():
    def spanning(**changes):
        return DLPack(Tensor.of(np.ones(2, np.uint8), **changes))

    assert len(hr.view(spanning(shape=[2**56], strides=[0]))) == 2**56
    assert len(hr.view(spanning(strides=[2**56]))) == 2
    for changes in ({"shape": [2**56 + 1], "strides": [0]}, {"strides": [2**56 + 1]}):
        with refused(r"^x .*too large.*limit is 2\*\*56 bytes"):
            hr.view(spanning(**changes))


def test_lists_assigned_to_a_view():
    x, endless = np.zeros((1,) * 32), []
    hr.view(x)[...] = nested(5, 32)
    assert x.item() == 5
    endless += [endless, endless]
    for value in (nested(5, 33), endless):
        with refused("The value has lists nested more than 32 deep"):
            hr.view(x)[...] = value


# ---- Size formulas ----


@pytest.fixture
def needs(load):
    function = load("void f(const char *x, int n) {}").f
    return lambda text: function.declare(sizes={"x": text})(np.zeros(0, np.int8), 1)


def test_formula_length(needs):
    with refused(r"= 2\. Pass a larger"):
        needs("n +" + "n".rjust(formulas.MAX_LENGTH - 3))
    with refused("size of x has 1,501 characters, and the limit is 1,500"):
        needs("n +" + "n".rjust(formulas.MAX_LENGTH - 2))


@pytest.mark.parametrize("form", ["{}+n", "-{}", "max(n, {})", "n if n else {}"])
def test_formula_depth(needs, form):
    def formula(depth):
        return functools.reduce(lambda inner, _: form.format(inner), range(depth), "n")

    with refused("Pass a larger"):
        needs(formula(formulas.MAX_DEPTH))
    for depth in (
        formulas.MAX_DEPTH + 1,
        (formulas.MAX_LENGTH - 1) // (len(form) - 2),
    ):
        with refused("size of x nests more than 100 operations"):
            needs(formula(depth))


# ---- Types and values ----


def chain(count, member):
    """Structs s1 to s`count`, each with `member` of the one before it."""
    lines = [f"typedef struct {{ {member.format(f's{at}')} }} s{at + 1};" for at in range(1, count)]
    return "\n".join(["typedef struct { int x; } s1;", *lines, ""])


@pytest.mark.parametrize("how", ["load", "bind"])
def test_struct_depth(load, bind, how):
    types = chain(1500, "{} x;")
    heads = ["int far(s1500 v)", "int by_pointer(const s1500 *v)"]
    heads += [f"int at(s{MAX_DEPTH} v)", f"int past(s{MAX_DEPTH + 1} v)"]
    bodies = "".join(
        f"{each} {{ return *(int *){'' if '*' in each else '&'}v; }}" for each in heads
    )
    for _ in ("built", "cached"):
        mod = (
            load(types + bodies) if how == "load" else bind(types + ";".join([*heads, ""]), bodies)
        )
    assert mod.at(nested(7, MAX_DEPTH)) == 7
    cell = mod.new(f"s{MAX_DEPTH}", nested(8, MAX_DEPTH))
    assert str(cell.value) == "{'x': " * MAX_DEPTH + "8" + "}" * MAX_DEPTH
    with refused(r"v(\.x){64} is a list"):
        mod.at(nested(7, 10_000))
    for function in (mod.past, mod.far):
        with refused("parameter v has the type s.*nests more than 64 levels"):
            function(0)
    held = np.array([9], np.int32)
    assert mod.by_pointer(hr.address(held.ctypes.data)) == 9


def test_the_depth_of_a_kernels_struct(load):
    kernels = "".join(f"__global__ void k{at}(s{at} v) {{}}" for at in (MAX_DEPTH, MAX_DEPTH + 1))
    mod = load(chain(MAX_DEPTH + 1, "{} x;") + kernels, "a.cu")
    assert not mod.k64.signature.problem
    assert "nests more than 64 levels" in mod.k65.signature.problem


def test_a_structs_parts(load):
    """Level n has 3 * 2**(n - 1) - 2 parts, so a few lines would take for ever to walk."""
    levels, spare = 15, MAX_PARTS - (3 * 2**14 - 2) - (3 * 2**12 - 2) - (3 * 2**10 - 2) - 3
    code = chain(40, "{} a, b;").replace("int x", "char x")
    for name, count in (("full", spare), ("over", spare + 1)):
        fields = "".join(f"char c{at};" for at in range(count))
        code += f"typedef struct {{ s{levels} a; s13 b; s11 c; {fields} }} {name};"
        code += f"int size_of_{name}({name} v) {{ return sizeof v; }}"
    mod = load(code + "int is_null(s40 *v) { return !v; }")
    assert mod.size_of_full(mod.new("full")) == 2**14 + 2**12 + 2**10 + spare
    with refused("parameter v has the type over, which has more than 65,536 fields"):
        mod.size_of_over(0)
    assert mod.is_null(None) == 1


@pytest.mark.parametrize("how", ["load", "bind"])
@pytest.mark.parametrize("fields", ["int x; const {} *a;", "int x; const {} *a, *b;"])
def test_structs_that_point_far_are_still_passed(load, bind, how, fields):
    types, head = chain(600, fields), "int f(const s600 *v)"
    body = f"{head} {{ return v->x; }}"
    mod = load(types + body) if how == "load" else bind(f"{types}{head};", body)
    assert mod.f((4, *[None] * fields.count("*"))) == 4


def test_lists_of_arrays(load):
    heads = {name: f"int {name}(int {'*' * depth}x)" for name, depth in (("at", 64), ("past", 65))}
    mod = load(f"{heads['at']} {{ return {'*' * 64}x; }} {heads['past']} {{ return !x; }}")
    assert mod.at(nested(np.array([6], np.int32), MAX_DEPTH - 1)) == 6
    endless = []
    endless += [endless, endless]
    with refused(r"x(\[0\]){63} is a list"):
        mod.at(endless)
    with refused("x is a list"):
        mod.past(nested(np.array([6], np.int32), MAX_DEPTH))
    assert mod.past(None) == 1


def test_array_types(load):
    code = (
        "typedef struct {{ int x{axes}; }} {name}; int f_{name}({name} v) {{ return *(int *)&v; }}"
    )
    mod = load(code.format(name="at", axes="[1]" * 63) + code.format(name="past", axes="[1]" * 64))
    assert mod.f_at(nested(3, MAX_DEPTH)) == 3
    with refused("nests more than 64 levels"):
        mod.f_past(0)


def test_the_pointers_of_a_cell(load):
    mod = load("void f(void) {}")
    assert mod.new("int " + "*" * MAX_DEPTH).value is None
    for count in (MAX_DEPTH + 1, 10**6):
        with refused(f"type_name has {count:,} levels of pointers, and the limit is 64"):
            mod.new("int " + "*" * count)


def test_a_value_that_holds_itself(load):
    code = "struct node { int x; const struct node *next; }; int f(struct node n) { return n.x; }"
    mod, node = load(code), {"x": 1}
    with refused("n.next is a dict"):
        node["next"] = node
        mod.f(node)
    cell = mod.new("node")
    for x in range(3):
        cell.value = (x, cell)
    assert mod.f(cell) == 2


def test_pointer_cells_that_are_assigned_in_circles(load):
    mod = load("int first(const int *x) { return *x; }")
    a = mod.new("int *", np.array([5], np.int32))
    b = mod.new("int *", a)
    for _ in range(100):
        a.value = a
        a.value = b
        b.value = mod.new("int *", a)
    assert mod.first(a) == mod.first(b) == 5


def test_a_list_whose_length_is_false(load):
    class Endless(list):
        def __len__(self):
            return 2**62

        def __getitem__(self, _):
            return 1

    with refused("x has 4611686018427387904 items, too many"):
        load("int first(const int *x) { return *x; }").first(Endless())


# ---- Sources ----


def padded(path, code, size):
    path.write_bytes(code.ljust(size))
    return path


@pytest.mark.usefixtures("own_cache")
def test_source_size(tmp_path):
    code, path = b"int one(void) { return 1; }", tmp_path / "a.c"
    assert hr.load(padded(path, code, MAX_SOURCE_BYTES)).one() == 1
    for size in (MAX_SOURCE_BYTES + 1, 1 << 32):
        os.truncate(path, size)
        with refused(r"a\.c is larger than the limit of 64 MiB"):
            hr.load(path)
    path.unlink()


def test_string_size():
    text = " " * MAX_SOURCE_BYTES
    assert len(request.make_request((), text, (), (), (), "sm_90", "cuda").sources[0].text) == len(
        text
    )
    for source in (text + " ", text[1:] + "é", text.encode() + b" "):
        with refused("source is larger than the limit of 64 MiB"):
            hr.load(source=source)


@pytest.mark.usefixtures("own_cache")
def test_header_size(load, tmp_path):
    code = '#include "big.h"\nint one(void) { return ONE; }'
    header = padded(tmp_path / "big.h", b"#define ONE 1\n", MAX_SOURCE_BYTES)
    assert load(code).one() == 1
    os.truncate(header, MAX_SOURCE_BYTES + 1)
    for use in (lambda: load(code), lambda: hr.bind("libm.so.6", header)):
        with refused(r"big\.h is larger than the limit of 64 MiB"):
            use()
    header.unlink()


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("/dev/zero")])
def test_files_with_no_end(load, tmp_path, make):
    code = '#include "endless.h"\nint one(void) { return 1; }'
    (tmp_path / "endless.h").touch()
    (tmp_path / "outer.h").write_text('#include "endless.h"\n')
    assert load(code).one() == 1  # The cache now holds a stamp of the header.
    (tmp_path / "endless.h").unlink()
    make(tmp_path / "endless.h")
    make(tmp_path / "endless.c")
    for use in (
        lambda: hr.load(tmp_path / "endless.c"),
        lambda: load(code),
        lambda: load(code, "a.cu"),
        lambda: load("", flags=["-include", str(tmp_path / "endless.h")]),
        lambda: hr.bind("libm.so.6", tmp_path / "outer.h"),
    ):
        with refused("is a pipe, a socket or a device, not a file"):
            use()
    with pytest.raises(hr.CompileError, match="is not a file"):
        hr.bind("libm.so.6", tmp_path / "endless.h")


def test_the_empty_device_may_be_included(load):
    assert load(f'#include "{os.devnull}"\nint one(void) {{ return 1; }}').one() == 1


def test_a_file_that_gives_no_size():
    assert Path("/proc/self/status").stat().st_size == 0
    assert b"\nPid:" in reading.read("/proc/self/status")


@pytest.mark.parametrize("name", ["a.c", "a.cu"])
def test_include_depth(load, tmp_path, name):
    for at in range(1, 250):
        (tmp_path / f"{at}.h").write_text(f'#include "{at - 1}.h"\n')
    (tmp_path / "0.h").write_text("typedef int last;\n")
    code = '#include "{}.h"\n' + "__global__ " * name.endswith(".cu") + "void f(last x) {{}}"
    assert "f(last x)" in str(load(code.format(190), name).f.signature)
    if name == "a.c":
        with pytest.raises(hr.CompileError, match="#include nested"):
            load(code.format(249), name)


@pytest.mark.parametrize("how", ["a.c", "a.cu", "bind"])
def test_headers_that_include_each_other(load, tmp_path, how):
    for name, others in itertools.zip_longest("abc", ["bc"], fillvalue="a"):
        (tmp_path / f"{name}.h").write_text("".join(f'#include "{each}.h"\n' for each in others))
    with pytest.raises(hr.CompileError, match="include") as raised:
        hr.bind("libm.so.6", tmp_path / "a.h") if how == "bind" else load('#include "a.h"', how)
    assert len(str(raised.value)) < 1 << 20


def test_text_that_is_slow_to_search(load, tmp_path):
    """Each of these would take hours if the time to scan it grew faster than its length."""
    (tmp_path / "binary.h").write_bytes(b'#if 0\n#include "a\0b"\n#endif\n')
    code = f'#include "binary.h"\n#if 0\n#include {"/**/" * 200} NAME\n#endif\n'
    assert load(code + "int one(void) { return 1; }").one() == 1
    for text in (b"/* " * 500_000, b'R"( ' * 500_000, b"x" * 2_000_000 + b";"):
        assert not list(outline.templates(b"template " + text))
    lines = b"int x;".ljust(200) + b"\n"
    [found] = outline.templates(lines * 40_000 + b"template <class T> void f(T x) {}")
    assert (found.name, found.line) == ("f", 40_001)
