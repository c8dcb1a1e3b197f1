"""A checked kernel gives the unchecked one's bits, though the assembler fuses what it can."""

import random

import numpy as np
import pytest

import loading
from driver import DeviceArray
from handrail._compile.bounds import fusing, lifting
from handrail._compile.ptx import parser

KERNELS, THREADS, ROWS = 40, 256, 12
TYPES = {"float": np.float32, "double": np.float64, "__half": np.float16}


def body(code):
    registers = (
        ".reg .f32 a, b, c, d, e; .reg .b64 p, q; .reg .b32 i; .reg .pred t; .reg .v2 .f32 v;"
    )
    text = f".version 8.0\n.target sm_90\n.address_size 64\n.entry k()\n{{ {registers} {code} }}"
    return parser.body(parser.module(text).functions["k"])


LOAD, PRODUCT, SUM = "ld.global.f32 d, [p];", "mul.f32 c, a, b;", "add.f32 e, c, d;"
NEGATED, OTHER_SUM = "neg.f32 e, c;", "sub.f32 e, e, c;"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((PRODUCT, LOAD, SUM), (LOAD, PRODUCT, SUM)),
        (
            (PRODUCT, NEGATED, LOAD, "add.f32 d, e, d;"),
            (LOAD, PRODUCT, NEGATED, "add.f32 d, e, d;"),
        ),
        ((PRODUCT, SUM, LOAD, OTHER_SUM), (PRODUCT, SUM, LOAD, PRODUCT, OTHER_SUM)),
        (("mul.rn.f32 c, a, b;", LOAD, SUM), None),
        ((PRODUCT, LOAD, "div.rn.f32 d, d, a;", SUM), None),
        ((PRODUCT, LOAD, "next:", SUM), None),
        ((PRODUCT, f"@t {LOAD}", SUM), None),
        ((PRODUCT, LOAD, SUM, "st.global.f32 [p], c;"), None),
        ((PRODUCT, "ld.global.f32 a, [p];", SUM), None),
        (("mul.f32 c, v.x, b;", "ld.global.v2.f32 v, [p];", SUM), None),
    ],
)
def test_a_product_moves_only_where_the_assembler_would_fuse_it(given, expected):
    assert fusing.with_products_at_sums(body(" ".join(given))) == body(" ".join(expected or given))


def test_a_load_leaves_a_short_block_unless_its_address_is_used_elsewhere():
    address = "mad.wide.s32 p, i, 4, q;"
    given = f"@t bra next; {address} {LOAD} {SUM} next:"
    assert lifting.with_loads_lifted(body(given)) == body(
        f"{address} @!t {LOAD} @t bra next; {SUM} next:"
    )
    kept = body(f"{given} st.global.f32 [p], e;")
    assert lifting.with_loads_lifted(kept) == kept


@pytest.mark.parametrize("load", ["ld.global.u64 p, [q];", f"ld.param.u64 p, [%rd1]; {LOAD}"])
def test_a_pointer_or_an_indexed_parameter_stays_in_its_block(load):
    kept = body(f"@t bra next; {load} next:")
    assert lifting.with_loads_lifted(kept) == kept


def statements(seed):
    choose, names, lines = random.Random(seed).choice, ["a"], []

    def term():
        return choose([f"x[{choose(range(ROWS))} * n + i]", choose(names), names[-1]])

    for at in range(ROWS):
        forms = ["{} * {}", "{} * {}", "{} * {} + {}", "{} * {} - {} * {}", "{} - {}", "{} + {}"]
        forms += ["-({} * {}) + {}", "{} / (T(2) + a) + {}", "i + 1 < m ? x[i + 1] : {}"]
        lines.append(f"const T v{at} = {choose(forms).format(term(), term(), term(), term())};")
        names.append(f"v{at}")
        lines += [f"y[{at} * n + i] = {choose(names[-2:])};"] * choose([0, 1])
    return f"{' '.join(lines)} y[i] = {' + '.join(names[-3:])};"


@pytest.mark.gpu
@pytest.mark.parametrize("flags", [(), ("--use_fast_math",)], ids=["plain", "fast"])
@pytest.mark.parametrize("kind", TYPES)
def test_generated_arithmetic(kind, flags):
    source = f"#include <cuda_fp16.h>\ntypedef {kind} T;\n" + "".join(
        f"__global__ void k{seed}(const T *x, T *y, T a, int n, int m) "
        f"{{ const int i = threadIdx.x; {statements(seed)} }}\n"
        for seed in range(KERNELS)
    )
    modules = [loading.load(source=source, bounds=x, flags=["-w", *flags]) for x in ("off", "all")]
    values = np.random.default_rng(0).uniform(-1, 1, (ROWS, THREADS)).astype(TYPES[kind])
    x, differing = DeviceArray.of(values), []
    for seed in range(KERNELS):
        results = [DeviceArray.of(np.zeros_like(values)) for _ in modules]
        for module, y in zip(modules, results, strict=True):
            module[f"k{seed}"][1, THREADS](x, y, 0.7, THREADS, 200)
        if len({each.get().tobytes() for each in results}) > 1:
            differing.append(statements(seed))
    assert differing == []
