"""The CPU device gives a GPU's bits, instruction by instruction."""

import numpy as np
import pytest

import driver
import loading
from handrail._compile.cpu import instructions
from handrail._compile.ptx import parser
from handrail._compile.ptx.model import Function, Instruction
from ptx_cases import floats, integers, programs, table

_ALL = {"integers": integers.CASES, "floats": floats.ARITHMETIC, "cvt": floats.CONVERSIONS}
GROUPS = {name: [x for x in cases if x.architecture == 90] for name, cases in _ALL.items()}
GROUPS["programs"] = [programs.program(seed) for seed in range(24)]
NEWEST = [case for cases in _ALL.values() for case in cases if case.architecture > 90]


def on_cpu(cases, rows=table.ROWS, arch="sm_90"):
    given, results = table.arrays(cases, rows)
    module = loading.load(source=table.source(cases), device="cpu", arch=arch)
    module.table[len(cases), rows](given, results)
    return given, results


@pytest.mark.parametrize("group", GROUPS)
def test_exact_references(group):
    assert table.differences(GROUPS[group], *on_cpu(GROUPS[group])) == []


def test_instructions_of_newer_gpus():
    assert table.differences(NEWEST, *on_cpu(NEWEST, arch="sm_100a")) == []


@pytest.mark.gpu
@pytest.mark.parametrize("group", [*GROUPS, "more programs"])
def test_both_devices_agree(group):
    """The table needs sm_90 or later.

    ptxas 13.0's optimiser has faults of its own. It merges a conversion with the one before it
    where that changes the value, and in a large kernel `set` gives it 1 for 1.0.
    """
    cases = GROUPS.get(group) or [programs.program(seed) for seed in range(100, 400)]
    given, ours = on_cpu(cases, rows=512)
    theirs = driver.DeviceArray.of(np.zeros_like(ours))
    module = loading.load(source=table.source(cases), device="cuda", flags=["-Xptxas", "-O0"])
    module.table[ours.shape](driver.DeviceArray.of(given), theirs)
    assert table.differences(cases, given, ours, theirs.get()) == []


NARROW = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
using bfloat = __nv_bfloat16;
template <class T> __device__ void each(const unsigned short *in, unsigned short *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T a = ((const T *)in)[i], b = ((const T *)in)[65536 + i], *results = (T *)out + 4 * i;
    results[0] = a + b;
    results[1] = a * b;
    results[2] = T(float(a) * 1.7f);
    results[3] = T(float(__nv_fp8_e4m3(a)));
}
__global__ void halves(const unsigned short *in, unsigned short *out) { each<__half>(in, out); }
__global__ void brains(const unsigned short *in, unsigned short *out) { each<bfloat>(in, out); }
"""


@pytest.mark.parametrize(("kernel", "name"), [("halves", "float16"), ("brains", "bfloat16")])
def test_every_16_bit_float_against_ml_dtypes(kernel, name):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    every = np.arange(65536, dtype=np.uint16)
    given = np.stack([every, np.random.default_rng(0).permutation(every)])
    results = np.zeros((65536, 4), np.uint16)
    getattr(loading.load(source=NARROW, device="cpu"), kernel)[256, 256](given, results)
    a, b = given.view(name)
    with np.errstate(all="ignore"):
        wide = a.astype(np.float32)
        small = wide.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn).astype(np.float32)
        columns = [a + b, a * b, (wide * np.float32(1.7)).astype(name), small.astype(name)]
        wanted = np.stack(columns, axis=1)
        wanted = np.where(wanted != wanted, 0x7FFF, wanted.view(np.uint16))
    np.testing.assert_array_equal(results, wanted)


# The function, NumPy's, and the error that CUDA's manual allows a float, in last places.
MATH = {
    "exp(x)": (np.exp, 2),
    "exp2(x)": (np.exp2, 2),
    "expm1(x)": (np.expm1, 1),
    "log(x)": (np.log, 1),
    "log1p(x)": (np.log1p, 1),
    "sin(x)": (np.sin, 2),
    "tan(x)": (np.tan, 4),
    "atan(x)": (np.arctan, 2),
    "asin(x)": (np.arcsin, 2),
    "tanh(x)": (np.tanh, 2),
    "cbrt(x)": (np.cbrt, 1),
    "rsqrt(x)": (lambda x: 1 / np.sqrt(x), 2),
    "pow(x, T(-2.5))": (lambda x: np.where(np.isinf(x), 0, x**-2.5), 4),
    "hypot(x, T(3))": (lambda x: np.hypot(x, 3), 3),
    "fmod(x, T(3))": (lambda x: np.fmod(x, 3), 0),
    "round(x)": (lambda x: np.trunc(x + np.copysign(0.5, x)), 0),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_math_library_keeps_its_error_bounds(dtype):
    """It is built on the approximate instructions, which have no exact reference."""
    lines = "".join(f"out[{at} * 4096 + i] = {call};" for at, call in enumerate(MATH))
    source = f"""
    template <class T> __device__ void all(const T *in, T *out) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x; T x = in[i]; {lines}
    }}
    __global__ void apply(const float *in, float *out) {{ all(in, out); }}
    __global__ void apply(const double *in, double *out) {{ all(in, out); }}"""
    draw = np.random.default_rng(0)
    x = (draw.standard_normal(4096) * 10.0 ** draw.choice([-30, -3, 0, 0, 1, 2, 9], 4096)).astype(
        dtype
    )
    x[:5] = 0, np.inf, -np.inf, np.nan, 1e-42
    results = np.zeros((len(MATH), 4096), dtype)
    loading.load(source=source, device="cpu").apply[16, 256](x, results)
    for got, (call, (function, places)) in zip(results, MATH.items(), strict=True):
        with np.errstate(all="ignore"):
            wanted = function(x.astype(np.longdouble)).astype(dtype)
            close = abs(got - wanted) <= places * abs(np.spacing(wanted))
        assert (close | (got == wanted) | (np.isnan(got) & np.isnan(wanted))).all(), call


class Plain:
    carry = "carry"

    def value(self, name):
        return name

    target = value


@pytest.mark.parametrize(
    "text",
    [
        "add.future.s32 d a b",
        "add.s32.s32 d a b",
        "add.s32 d a b c",
        "add.s32 d a",
        "add.sat.u32 d a b",
        "add.rn.rz.f32 d a b",
        "add.ftz.f64 d a b",
        "add.rz.f16 d a b",
        "fma.f32 d a b c",
        "fma.rn.oob.f16 d a b c",
        "mul.s32 d a b",
        "cvt.s32.f32 d a",
        "cvt.rs.f16x2.f32 d a b c",
        "cvt.rn.e4m3x2.f32 d a b",
        "setp.ltu.s32 p a b",
        "vmad.s32.s32.s32 d a b c",
        "mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {d,e} {a,b} {a,b} {d,e} m 0",
    ],
)
def test_nothing_is_guessed(text):
    op, *operands = text.split()
    assert instructions.statement(Instruction(op, tuple(operands)), Plain()) is None


def test_nans_are_replaced_only_where_their_bits_show():
    code = """
        mul.f32 %f1, %f0, %f0;  add.f32 %f2, %f1, %f0;  mov.f32 %f3, %f2;  st.f32 [%rd1], %f3;
        sub.f32 %f4, %f0, %f1;  selp.f32 %f5, %f4, %f0, %p1;  cvt.rzi.s32.f32 %r1, %f5;
        neg.f32 %f6, %f0;  copysign.f32 %f7, %f6, %f0;  setp.lt.f32 %p1, %f7, %f0;"""
    body = parser.body(Function("f", False, "", (), (), "", code))
    unseen = instructions.unseen_nans(body.statements)
    assert {name for name in unseen if name.startswith("%f")} == {"%f1", "%f4", "%f5", "%f7"}
