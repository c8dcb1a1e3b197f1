"""The warp-wide matrix instructions. The layouts here are the PTX manual's, case by case."""

import functools

import numpy as np
import pytest

import driver
import loading
from ptx_cases.numbers import FORMATS

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
LANE = np.arange(32)[:, None]
G, T = LANE >> 2, LANE % 4
BITS = {
    "f64": 64,
    "f32": 32,
    "tf32": 32,
    "s32": 32,
    "f16": 16,
    "bf16": 16,
    "s4": 4,
    "u4": 4,
    "b1": 1,
}

# The row and column of each lane's element i, in a and then in b.
K4 = (lambda i: (G + 8 * i, T + 0 * i), lambda i: (T + 0 * i, G))
K8_WIDE = (lambda i: (G + 8 * (i % 2), T + 4 * (i > 1)), lambda i: (T + 4 * i, G))
K8 = (lambda i: (G + 8 * (i > 1), 2 * T + i % 2), lambda i: (2 * T + i, G))
K16 = (
    lambda i: (G + 8 * (i % 4 > 1), 2 * T + i % 2 + 8 * (i > 3)),
    lambda i: (2 * T + i % 2 + 8 * (i > 1), G),
)
K16_WIDE = (lambda i: (G + 8 * (i % 2), T + 2 * (i - i % 2)), lambda i: (T + 4 * i, G))
K32 = (
    lambda i: (G + 8 * (i % 8 > 3), 4 * T + i % 4 + 16 * (i > 7)),
    lambda i: (4 * T + i % 4 + 16 * (i > 3), G),
)
K32_NIBBLES = (lambda i: (G + 8 * (i > 7), 8 * T + i % 8), lambda i: (8 * T + i, G))
K128 = (lambda i: (G + 0 * i, 32 * T + i), lambda i: (32 * T + i, G))
PRODUCTS = {
    "m16n8k4.row.col.f32.tf32.tf32.f32": K4,
    "m16n8k8.row.col.f32.tf32.tf32.f32": K8_WIDE,
    "m16n8k8.row.col.f16.f16.f16.f16": K8,
    "m16n8k16.row.col.f32.f16.f16.f32": K16,
    "m16n8k16.row.col.f32.bf16.bf16.f32": K16,
    "m8n8k4.row.col.f64.f64.f64.f64": K4,
    "m16n8k16.row.col.f64.f64.f64.f64": K16_WIDE,
    "m16n8k32.row.col.f32.e4m3.e5m2.f32": K32,
    "m16n8k32.row.col.s32.s8.u8.s32": K32,
    "m16n8k32.row.col.s32.s8.s8.s32.satfinite": K32,
    "m16n8k32.row.col.s32.u4.s4.s32": K32_NIBBLES,
    "m8n8k128.row.col.s32.b1.b1.s32.and.popc": K128,
    "m8n8k128.row.col.s32.b1.b1.s32.xor.popc": K128,
}
QUADS = ["m8n8k4.row.col.f32.f16.f16.f16", "m8n8k4.col.row.f32.f16.f16.f32"]
ROWS = [f"{count}{way}" for count in ("x1", "x2", "x4") for way in ("", ".trans")]
# The element and the sum, the shape, and the layouts of a, b and c.
TILES = [
    ("half", "float", (16, 16, 16), "rcr"),
    ("half", "half", (16, 16, 16), "crc"),
    ("half", "float", (32, 8, 16), "rrc"),
    ("__nv_bfloat16", "float", (8, 32, 16), "ccr"),
    ("signed char", "int", (16, 16, 16), "crr"),
    ("precision::tf32", "float", (16, 16, 8), "rcr"),
    ("double", "double", (8, 8, 4), "rrc"),
]


def parsed(op):
    shape, _, _, *kinds = op.split(".")
    m, n, k = map(int, shape[1:].replace("k", "n").split("n"))
    return (m, n, k), kinds[:4]


def product_source(op):
    (m, n, k), kinds = parsed(op)
    letter, cast = ("d", "double") if kinds[0] == "f64" else ("r", "unsigned")
    sizes = [x * (4 if op in QUADS else 1) // 32 for x in (m * n, m * k, n * k, m * n)]
    counts = [x * min(BITS.get(kind, 8), 32) // 32 for x, kind in zip(sizes, kinds, strict=True)]
    numbers = iter(range(32))
    groups = ", ".join("{" + ", ".join(f"%{next(numbers)}" for _ in range(x)) + "}" for x in counts)
    d, *abc = (
        [f'"{"=" * (at == 0)}{letter}"((({cast} *)(own + 64 * {at}))[{i}])' for i in range(count)]
        for at, count in enumerate(counts)
    )
    given = ", ".join(each for group in abc for each in group)
    return f'asm volatile("mma.sync.aligned.{op} {groups};" : {", ".join(d)} : {given});'


def rows_source(name):
    count = int(name[1])
    group = "{" + ", ".join(f"%{at}" for at in range(count)) + "}"
    loaded = ", ".join(f'"=r"(words[{at}])' for at in range(count))
    return f"""
    asm volatile("ldmatrix.sync.aligned.m8n8.{name}.shared.b16 {group}, [%{count}];"
                 : {loaded} : "r"(row) : "memory");
    asm volatile("stmatrix.sync.aligned.m8n8.{name}.b16 [%{count}], {group};"
                 :: {loaded.replace("=", "")}, "l"(to[threadIdx.x]) : "memory");"""


@functools.cache
def module(device):
    def switch(cases):
        return (
            "switch (which) {"
            + "".join(f"case {i}: {x} break;\n" for i, x in enumerate(cases))
            + "}"
        )

    def tile(element, total, shape, layouts):
        a, b, c = ("row_major" if x == "r" else "col_major" for x in layouts)
        return f"tile<{element}, {total}, {str(shape)[1:-1]}, {a}, {b}>(a, b, c, mem_{c});"

    source = f"""
    #include <cuda_bf16.h>
    #include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void product(int which, unsigned char *registers) {{
        unsigned char *own = registers + 256 * threadIdx.x;
        {switch(map(product_source, [*PRODUCTS, *QUADS]))}
    }}
    __global__ void rows(int which, unsigned short *data, unsigned short *registers) {{
        __shared__ __align__(16) unsigned short from[32][8], to[32][8];
        unsigned *words = (unsigned *)registers + 5 * threadIdx.x;
        unsigned row = __cvta_generic_to_shared(from[31 - threadIdx.x]);
        for (int i = 0; i < 8; i++) from[threadIdx.x][i] = data[8 * threadIdx.x + i];
        for (int i = 0; i < 8; i++) to[threadIdx.x][i] = 0;
        __syncwarp();
        {switch(map(rows_source, ROWS))}
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;"
                     : "=r"(words[4]) : "r"(words[0]));
        __syncwarp();
        for (int i = 0; i < 8; i++) data[8 * threadIdx.x + i] = to[threadIdx.x][i];
    }}
    template <class E, class S, int M, int N, int K, class A, class B>
    __device__ void tile(const void *a, const void *b, void *c, layout_t layout) {{
        fragment<matrix_a, M, N, K, E, A> left;
        fragment<matrix_b, M, N, K, E, B> right;
        fragment<accumulator, M, N, K, S> sum;
        using Stored = typename decltype(left)::storage_element_type;
        load_matrix_sync(left, (const Stored *)a, 48);
        load_matrix_sync(right, (const Stored *)b, 48);
        load_matrix_sync(sum, (S *)c, 48, layout);
        for (int i = 0; i < sum.num_elements; i++) sum.x[i] += sum.x[i];
        mma_sync(sum, left, right, sum);
        store_matrix_sync((S *)c, sum, 48, layout);
    }}
    __global__ void tiles(int which, const void *a, const void *b, void *c) {{
        {switch(tile(*each) for each in TILES)}
    }}"""
    return loading.load(source=source, device=device)


def run(device, kernel, which, *arrays):
    given = [driver.DeviceArray.of(x) if device == "cuda" else x.copy() for x in arrays]
    getattr(module(device), kernel)[1, 32](which, *given)
    return [x.get() if device == "cuda" else x for x in given]


def encoded(values, kind):
    """Rows of whole numbers as rows of bytes. Every sum here is exact, on a GPU too."""
    form = FORMATS.get(kind.replace("tf", "f"))
    codes = [[form.bits(float(x)) if form else x % 2**32 for x in row] for row in values.tolist()]
    bits = (
        np.array(codes, np.uint64)[..., None] >> np.arange(BITS.get(kind, 8), dtype=np.uint64) & 1
    )
    return np.packbits(bits.reshape(len(values), -1).astype(np.uint8), axis=1, bitorder="little")


def drawn(kind, *shape):
    ranges = {
        "b1": (0, 2),
        "u4": (0, 16),
        "u8": (0, 256),
        "s8": (-128, 128),
        "s32": (-(2**31), 2**31),
    }
    return np.random.default_rng(shape).integers(*ranges.get(kind, (-7, 8)), shape)


def check_product(device, op, held, wanted):
    kinds, registers = parsed(op)[1], np.zeros((32, 4, 64), np.uint8)
    for at, values in enumerate(held, 1):
        content = encoded(values, kinds[at])
        registers[:, at, : content.shape[1]] = content
    [after], wanted = (
        run(device, "product", [*PRODUCTS, *QUADS].index(op), registers),
        encoded(wanted, kinds[0]),
    )
    np.testing.assert_array_equal(after[:, 0, : wanted.shape[1]], wanted)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", PRODUCTS)
def test_mma(device, op):
    (m, n, k), kinds = parsed(op)
    a, b, c = drawn(kinds[1], m, k), drawn(kinds[2], n, k, 1)[..., 0].T, drawn(kinds[3], m, n)
    if kinds[0] == "s32":
        c[0], c[1] = 2**31 - 1, -(2**31)
    d = c + (a @ (1 - b) + (1 - a) @ b if "xor" in op else a @ b)
    d = d.clip(-(2**31), 2**31 - 1) if "satfinite" in op else d
    places = [
        layout(np.arange(x.size // 32)) for layout, x in zip(PRODUCTS[op], (a, b), strict=True)
    ]
    i = np.arange(c.size // 32)
    sums = (G + 8 * (i > 1), 2 * T + i % 2)
    check_product(device, op, [a[places[0]], b[places[1]], c[sums]], d[sums])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("op", QUADS)
def test_four_products_at_once(device, op):
    a, b, c = drawn("f16", 4, 8, 4), drawn("f16", 4, 4, 8), drawn("f16", 4, 8, 8)
    which, high, i, j = G % 4, 4 * (LANE > 15), np.arange(4), np.arange(8)
    sums = (which, LANE % 2 + (j & 2) + high, (j & 4) + (LANE & 2) + j % 2)
    if "row.col" in op:
        held = [a[which, T + high, i], b[which, i, T + high], c[which, T + high, j]]
    else:
        held = [a[which, i + high, T], b[which, T, i + high], c[sums]]
    check_product(device, op, held, (a @ b + c)[sums])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ROWS)
def test_rows_go_to_registers_and_back(device, name):
    count, data = int(name[1]), np.arange(1, 257, dtype=np.uint16).reshape(32, 8)
    stored, held = run(device, "rows", ROWS.index(name), data, np.zeros((32, 5, 2), np.uint16))
    matrices = data[::-1].reshape(4, 8, 8)[:count]
    matrices = matrices.transpose(0, 2, 1) if "trans" in name else matrices
    np.testing.assert_array_equal(held[:, :count].swapaxes(0, 1).reshape(-1, 8, 8), matrices)
    np.testing.assert_array_equal(held[:, 4].reshape(8, 8), matrices[0].T)
    np.testing.assert_array_equal(stored, data[::-1] * (np.arange(32)[:, None] < 8 * count))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("which", range(len(TILES)))
def test_wmma(device, which):
    element, total, (m, n, k), layouts = TILES[which]
    names = {
        "half": "f16",
        "__nv_bfloat16": "bf16",
        "signed char": "s8",
        "int": "s32",
        "double": "f64",
    }
    kinds = [names.get(each, "f32") for each in (element, element, total)]
    a, b, c = drawn("f16", 3, 48, 48)
    d = c.copy()
    d[:m, :n] = a[:m, :k] @ b[:k, :n] + 2 * c[:m, :n]

    def stored(matrix, at):
        return encoded(matrix if layouts[at] == "r" else matrix.T, kinds[at])

    after = run(device, "tiles", which, stored(a, 0), stored(b, 1), stored(c, 2))
    np.testing.assert_array_equal(after[2], stored(d, 2))
