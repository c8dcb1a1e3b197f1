"""hr.bind, on a library that has one of everything."""

import shutil
import warnings

import numpy as np
import pytest

import handrail as hr
from binding import HEADER, compile_library, shapes_path
from handrail._call.statuses import success_of
from handrail._types.model import integer


@pytest.fixture(scope="module")
def shapes():
    return hr.bind(shapes_path(), header=HEADER)


def test_a_union_by_value(shapes):
    assert shapes.shapes_whole({"whole": 7}) == 7


def test_constants(shapes):
    expected = {
        "SHAPES_NAME": "shapes",
        "SHAPES_BELOW": -3,
        "SHAPES_MASK": 2**63 + 2,
        "SHAPES_LETTER": ord("b"),
        "SHAPES_BYTES": 32,
        "SHAPES_FAILED": -1,
        "SHAPES_SQUARE": 1,
        "SHAPES_UNUSED": 41,
        "SHAPES_RATIO": 1.5,
    }
    assert {name: shapes[name] for name in expected} == expected
    others = {"SHAPES_NOWHERE", "SHAPES_BEGIN", "SHAPES_OPEN", "SHAPES_TWICE"}
    assert not others & set(dir(shapes))


@pytest.mark.parametrize(
    "declaration",
    [
        "shapes_status shapes_canvas_new(shapes_canvas_t *canvas, int size)",
        "int shapes_subtract(int arg0, int second)",
        "int shapes_print(const char *format, ...)",
    ],
)
def test_signatures(shapes, declaration):
    assert str(shapes[declaration.partition("(")[0].split()[-1]].signature) == declaration


def test_alias_keywords_and_out_parameter(shapes):
    total = shapes.new("double")
    assert shapes.shapes_total(np.arange(5, dtype=np.float32), total=total, count=5) == 5
    assert total.value == 10
    assert shapes.shapes_total.signature == shapes.shapes_total_v2.signature


def test_arrays_follow_the_argument_rules(shapes):
    total, values = shapes.new("double"), np.ones((4, 3), np.float32)
    shapes.shapes_total(values, 12, total)
    assert total.value == 12
    for wrong, message in [(values[::2], "not contiguous"), (np.ones(12), "dtype float64")]:
        with pytest.raises(hr.ArgumentError, match=f"values .*{message}"):
            shapes.shapes_total(wrong, 2, total)
    with pytest.raises(hr.ArgumentError, match=r"values .* Fortran order.*hr\.strided\(values\)"):
        shapes.shapes_total(values.T, 12, total)
    assert shapes.shapes_total(hr.strided(values.T), 12, total) == 12
    with pytest.raises(hr.ArgumentError, match="values has 12 elements"):
        shapes.shapes_total.declare(sizes={"values": "count"})(values, 13, total)


@pytest.mark.parametrize(
    ("file", "declaration", "accepted", "refused"),
    [
        ("libmine.so", "float cusolverDnSgetrf(int m, float *a)", [4], None),
        ("libmine.so", "float cublasLtMatmul(int m, float *a)", None, [4]),
        ("libmine.so", "float scale_(const int *m, float *a)", None, [4]),
        ("liblapack.so", "float sgetrf_(const int *m, float *a)", [4], None),
        ("liblapack.so", "float LAPACKE_sgetrf(int matrix_layout, float *a)", [102], [101]),
        ("libblas.so", "float cblas_sscal(int n, float *a)", None, [4]),
        ("libmine.so", "enum o { ROW_MAJOR, COL_MAJOR }; float f(enum o o, float *a)", [1], [0]),
    ],
)
def test_fortran_order_needs_column_major_code(tmp_path, file, declaration, accepted, refused):
    name = declaration.partition("(")[0].split()[-1]
    (tmp_path / "a.h").write_text(f"{declaration};")
    (tmp_path / "a.c").write_text(f"{declaration} {{ return a[1]; }}")
    function = hr.bind(compile_library(tmp_path / "a.c", tmp_path / file), tmp_path / "a.h")[name]
    a = np.arange(4, dtype=np.float32).reshape(2, 2)
    assert function(*(accepted or refused), a) == 1
    if accepted:
        assert function(*accepted, np.asfortranarray(a)) == 2
    if refused:
        with pytest.raises(hr.ArgumentError, match=r"a is .* Fortran order"):
            function(*refused, a.T)


def test_structs(shapes):
    unit = shapes.shapes_unit()
    assert unit == {"tag": ord("u"), "width": 1, "corner": [2, 3], "count": 4}
    box = shapes.new("shapes_box", unit)
    shapes.shapes_grow(box, 1.5)
    assert shapes.shapes_area(box) == 2.5 * 3 * 5


def test_strings_labels_and_function_pointers(shapes):
    assert shapes.shapes_skip("handrail", 4) == "rail"
    assert shapes.shapes_relabelled(3) == -3
    own = shapes.shapes_choose(None, own=True)
    assert shapes.shapes_choose(fallback=own, own=False).value == own.value
    raw = hr.address(0x1F0)
    assert (shapes.shapes_choose(raw, own=False).value, repr(raw)) == (0x1F0, "hr.address(0x1f0)")


def test_handles_keep_their_type(shapes):
    canvas, pen = shapes.new("shapes_canvas_t"), shapes.shapes_pen_new()
    shapes.shapes_canvas_new(canvas, 9)
    assert shapes.shapes_canvas_size(canvas) == 9
    assert shapes.shapes_is_pen(pen)
    assert repr(canvas) == f"<cell of shapes_canvas_t: {canvas.value:#x}>"
    for wrong in (shapes.shapes_brush_new(), pen, canvas.value):
        with pytest.raises(hr.ArgumentError, match=r"canvas is .* shapes_canvas_t"):
            shapes.shapes_canvas_size(wrong)
    with pytest.raises(hr.ArgumentError, match=r"pen is .* shapes_pen_handle"):
        shapes.shapes_is_pen(canvas)


def test_a_failing_status_raises(shapes):
    assert shapes.shapes_echo(1) == shapes.SHAPES_OK
    for value, name in [(7, "SHAPES_TOO_LARGE"), (-1, "SHAPES_FAILED"), (0, "an unlisted")]:
        with pytest.raises(hr.LibraryError, match=f"shapes_echo: It returned {name}"):
            shapes.shapes_echo(value)
    assert shapes.shapes_kind_of(4) == shapes.SHAPES_SQUARE


def test_check_false_returns_the_status(shapes):
    lenient = shapes.shapes_echo.configure(check=False)
    assert lenient(7) == lenient.configure(stream=None)(7) == lenient.declare()(7) == 7
    with pytest.raises(hr.LibraryError):
        lenient.configure(check=True)(7)


@pytest.mark.parametrize(
    ("names", "success"),
    [
        (["cudaErrorUnknown", "cudaSuccess"], 1),
        (["X_NOT_OK", "X_OK", "X_PARTIAL_SUCCESS"], 1),
        (["X_NO_ERROR", "X_ERROR"], 0),
        (["X_BOOK", "X_HOOK"], None),
        (["READ_OK", "WRITE_OK"], None),
    ],
)
def test_which_enums_are_statuses(names, success):
    enumerators = tuple((name, value) for value, name in enumerate(names))
    assert success_of(integer("status", 4, True)._replace(enumerators=enumerators)) == success


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("shapes_missing", "libshapes.so.2 does not export it"),
        ("shapes_print", "variable number of arguments"),
        ("shapes_inline", "static"),
    ],
)
def test_functions_that_raise_when_called(shapes, name, reason):
    assert name in dir(shapes)
    function = shapes[name]
    with pytest.raises(hr.ArgumentError, match=reason):
        function(1)


def test_an_unknown_name_gets_a_suggestion(shapes):
    with pytest.raises(AttributeError, match="Did you mean shapes_area"):
        _ = shapes.shapes_aera


def test_major_versions(tmp_path):
    with pytest.warns(RuntimeWarning, match=r"version 3, but .*shapes.h has 2"):
        hr.bind(shutil.copy(shapes_path(), tmp_path / "libshapes.so.3"), header=HEADER)
    with warnings.catch_warnings(action="error"):
        hr.bind(shapes_path(), header=HEADER)


def test_names_are_found_together(tmp_path, monkeypatch):
    for folder in ("lib", "include"):
        (tmp_path / folder).mkdir()
    shutil.copy(shapes_path(), tmp_path / "lib" / "libfigures.so.2")
    shutil.copy(HEADER, tmp_path / "include" / "figures.h")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path))
    assert hr.bind("figures", header="figures.h").shapes_subtract(5, 3) == 2


def test_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "a b\"$(touch x)'; #é"
    folder.mkdir()
    header = shutil.copy(HEADER, folder / '-x">*.h')
    library = shutil.copy(shapes_path(), folder / "`touch x`.so")
    assert hr.bind(library, header=header).shapes_subtract(5, second=3) == 2
    assert hr.bind(library, header=header.name, include_dirs=[folder]).SHAPES_BELOW == -3
    assert list(tmp_path.iterdir()) == [folder]


def test_flags_and_edits_reach_the_header(tmp_path):
    header, inner = tmp_path / "outer.h", tmp_path / "inner.h"
    header.write_text('#include "inner.h"\n#define SUM (INNER + GIVEN)\n')
    for value, given in [(1, 10), (2, 10), (2, 20)]:
        inner.write_text(f"#define INNER {value}\n")
        assert value + given == hr.bind(shapes_path(), header, flags=[f"-DGIVEN={given}"]).SUM


def test_a_cached_bind_runs_no_compiler(shapes, run_python):
    script = f"""
        import sys, handrail as hr
        print(hr.bind({str(shapes_path())!r}, header={str(HEADER)!r}).shapes_subtract(5, 3))
        print({{"elftools", "subprocess"}} & set(sys.modules))
    """
    assert run_python(script).split() == ["2", "set()"]


def test_missing_and_broken_files(tmp_path):
    broken, text, needy = (tmp_path / name for name in ("broken.h", "libtext.so", "needy.c"))
    broken.write_text("\nint f(unknown_t x);\n")
    text.write_text("not a library")
    needy.write_text("extern int absent; int f(void) { return absent; }")
    for library, header, message in [
        ("no_such_library", HEADER, r"libno_such_library.so was not found in .*CUDA_HOME"),
        (tmp_path / "absent.so", HEADER, "absent.so does not exist"),
        (text, HEADER, "libtext.so did not load"),
        (compile_library(needy, tmp_path / "needy.so"), HEADER, "undefined symbol: absent"),
        (shapes_path(), "no_such.h", r"no_such.h was not found in .*/usr/include"),
        (shapes_path(), tmp_path / "absent.h", "absent.h is not a file"),
        (shapes_path(), broken, r"broken.h:2:\d+: .*unknown_t"),
    ]:
        with pytest.raises(hr.CompileError, match=message):
            hr.bind(library, header=header)


@pytest.mark.parametrize(
    "wrong",
    [
        {"library": 3},
        {"library": ""},
        {"header": None},
        {"header": "a\0.h"},
        {"flags": "-DX"},
        {"include_dirs": ["/no/such/folder"]},
    ],
)
def test_bad_arguments(wrong):
    with pytest.raises(hr.ArgumentError, match=f"^{next(iter(wrong))} "):
        hr.bind(**{"library": shapes_path(), "header": HEADER} | wrong)
