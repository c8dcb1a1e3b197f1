"""Generated kernels raise exactly when the same code strays on pointers that know their arrays."""

import os
import random
import re

import numpy as np
import pytest

import handrail as hr
import loading
import places

SEED = int(os.environ.get("HANDRAIL_TEST_SEED", "0"))
KERNELS, TRIALS, THREADS, MOST_STRAYS = 24, 40, 3, 1 << 16
NAMES = ("a", "b", "out")

DEVICE = """
typedef int *P;
__noinline__ __device__ int fetch(P p, int i) { return p[i]; }
__noinline__ __device__ P moved(P p, int i) { return p + i; }
#define ADD(p, i, v) atomicAdd(&(p)[i], v)
#define KERNEL(name, ...) \\
    __global__ void name(P a, P b, P out, unsigned *sums, int n, int m, int s) \\
    { const int t = threadIdx.x; unsigned sum = 0; __VA_ARGS__; sums[t] = sum; }
"""
ORACLE = f"""
#include <stddef.h>
static long *strays, found;
struct P {{
    int *data; long size, id, at;
    int &operator[](long i) const {{
        static int nowhere;
        if (0 <= at + i && at + i < size) return data[at + i];
        if (found < {MOST_STRAYS}) strays[2 * found] = id, strays[2 * found++ + 1] = at + i;
        return nowhere = 0;
    }}
    int &operator*() const {{ return (*this)[0]; }}
    P operator+(long i) const {{ return {{data, size, id, at + i}}; }}
    void operator+=(long i) {{ at += i; }}
    long operator-(P other) const {{ return at - other.at; }}
    bool operator<(P other) const {{ return at < other.at; }}
}};
static int fetch(P p, int i) {{ return p[i]; }}
static P moved(P p, int i) {{ return p + i; }}
#define ADD(p, i, v) ((p)[i] += v)
#define KERNEL(name, ...) long name(int *x, int *y, int *z, const long *sizes, long *log, \\
    unsigned *sums, int n, int m, int s) {{ strays = log, found = 0; \\
    for (int t = 0; t < {THREADS}; t++) {{ unsigned sum = 0; \\
        P a{{x, sizes[0], 0, 0}}, b{{y, sizes[1], 1, 0}}, out{{z, sizes[2], 2, 0}}; \\
        __VA_ARGS__; sums[t] = sum; }} return found; }}
"""


class Writer:
    """A kernel either stores a constant or adds, so the order of its threads does not matter."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.choose, self.names = self.random.choice, 0
        self.write = self.choose(["{}[{}] = 5;", "ADD({}, {}, 3);"])

    def name(self, letter):
        self.names += 1
        return f"{letter}{self.names}"

    def index(self, counters):
        i, j = self.choose(counters), self.choose(counters)
        constant = self.choose([1, 2, 3, 7])
        usual = [i, f"{i} + {constant}", f"{i} * {constant} + {j}", f"{i} * s + {j}", f"{i} + t"]
        rare = [f"n - 1 - (int){i}", f"(int){i} - {constant}", f"({i} * 5) % 11", f"{i} ^ 1"]
        rare += [f"(unsigned)({i} + m)", f"(size_t){i} * s", f"{i} * {j}", f"a[{i}]", "n", "2"]
        return self.choose(usual * 3 + rare)

    def loop(self, counters, pointers, depth):
        i, kind = self.name("i"), self.choose(["int", "int", "unsigned", "long", "size_t"])
        start, end = self.choose(["0", "t", "1"]), self.choose(["n", "m", "n + m", "5", "40"])
        step = self.choose(["1", "1", "2", "3", "4", "s"])
        head = self.choose(
            [
                f"{kind} {i} = {start}; {i} < {end}; {i} += {step}",
                f"{kind} {i} = {start}; {i} < {end}; {i} += {step}",
                f"{kind} {i} = {start}; {i} <= {end}; {i} += {step}",
                f"{kind} {i} = 0; {i} != ({end}) * 2; {i} += 2",
                f"int {i} = {end}; {i} > {start}; {i} -= {step}",
                f"long {i} = {end} - 1; {i} >= 0; {i} -= {step}",
            ]
        )
        unroll = self.choose(["", "", '_Pragma("unroll 1")', '_Pragma("unroll 3")'])
        body = self.block([*counters, i, i], pointers, depth + 1)
        leave = self.choose(["", "", "", f"if ({i} == m) break;"])
        return f"{unroll} for ({head}) {{ {body} {leave} }}"

    def pointer(self, counters, pointers, depth):
        p, q, index = self.name("p"), self.name("q"), self.choose(counters)
        x, y = self.choose(pointers), self.choose(pointers)
        inner = self.block(counters, [p], depth + 1)
        return self.choose(
            [
                f"{{ P {p} = m & 1 ? {x} : {y}; {inner} }}",
                f"{{ P {p} = {x} + {index}; {inner} }}",
                f"{{ P {p} = moved({x}, {index}); {inner} }}",
                f"for (P {p} = {x}; {p} < {x} + n; {p} += 2) {{ sum += *{p} + ({p} - {x}); }}",
                f"{{ P {p} = {x}, {q} = {y}; for (int k = 0; k < m; k++) "
                f"{{ {inner} P was = {p}; {p} = {q}; {q} = was + 1; }} }}",
            ]
        )

    def block(self, counters, pointers, depth):
        def statement():
            index, read = self.index(counters), self.choose(pointers)
            simple = [f"sum = sum * 3 + {read}[{index}];"] * 3 + [
                self.write.format("out", index)
            ] * 2
            simple += [f"if ({self.choose(counters)} < m) sum += {read}[{index}];"]
            simple += [f"sum += fetch({read}, {index});"] * (self.random.random() < 0.3)
            if depth < 2 and self.random.random() < (0.9, 0.4)[depth]:
                return self.choose([self.loop, self.loop, self.pointer])(counters, pointers, depth)
            return self.choose(simple)

        return " ".join(statement() for _ in range(self.random.randint(1, 2 + (depth > 0))))


BODIES = [Writer(SEED * 1000 + at).block(["t"], ["a", "b"], 0) for at in range(KERNELS)]
CODE = "".join(f"KERNEL(k{at}, {body})\n" for at, body in enumerate(BODIES))


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    path = tmp_path_factory.mktemp("oracle") / "oracle.cpp"
    path.write_text(ORACLE + CODE)
    return hr.load(path, flags=["-O0", "-w"])


@pytest.fixture(scope="module", params=places.ALL)
def built(request):
    return request.param, request.param.load(source=DEVICE + CODE, flags=["-w"])


def trial(rng, reference):
    """Arrays that the kernel uses to their ends, with perhaps one of them then cut short."""
    numbers = [int(rng.integers(0, 14)), int(rng.integers(0, 7)), int(rng.integers(1, 4))]
    arrays = [rng.integers(0, 9, 4000).astype(np.int32) for _ in NAMES]
    log, sums = np.zeros((MOST_STRAYS, 2), np.int64), np.zeros(THREADS, np.uint32)

    def strays(sizes, out):
        count = reference(*arrays[:2], out, np.array(sizes), log, sums, *numbers)
        return {(NAMES[which], index) for which, index in log[:count].tolist()}

    def needed(which):
        seen = strays([0 if at == which else 4000 for at in range(3)], arrays[2].copy())
        return max((index + 1 for name, index in seen if name == NAMES[which]), default=0)

    sizes = [min(max(needed(which), 1), 4000) for which in range(3)]
    if rng.random() < 0.5:
        which = rng.integers(3)
        sizes[which] = max(1, sizes[which] - int(rng.choice([1, 1, 2, 9])))
    out = arrays[2].copy()
    expected = strays(sizes, out)
    return [x[:size] for x, size in zip(arrays, sizes, strict=True)], numbers, expected, out, sums


@loading.needs_cxx
@pytest.mark.parametrize("number", range(KERNELS))
def test_a_kernel_raises_if_and_only_if_it_strays(built, oracle, number):
    (place, module), rng = built, np.random.default_rng([SEED, number])
    kernel = module[f"k{number}"][1, THREADS]
    assert kernel.info.unchecked == ()
    for _ in range(TRIALS):
        arrays, numbers, expected, out, sums = trial(rng, oracle[f"k{number}"])
        a, b, got, whole = place.in_a_row(*arrays)
        results, before = place.zeros(THREADS, np.uint32), place.get(whole)
        about = f"{BODIES[number]} with {numbers} and sizes {list(map(len, arrays))}"
        try:
            place.run(kernel, a, b, got, results, *numbers)
        except hr.BoundsError as error:
            name, index = re.search(r"(\w+)\[(-?\d+)\]", str(error)).groups()
            assert (name, int(index)) in expected, about
        else:
            assert not expected, about
            assert place.get(results).tolist() == sums.tolist(), about
            assert place.get(got).tolist() == out[: len(arrays[2])].tolist(), about
        outside = np.ones(len(before), bool)
        outside[-places.GUARD - len(arrays[2]) : -places.GUARD] = False
        assert (place.get(whole)[outside] == before[outside]).all(), about
