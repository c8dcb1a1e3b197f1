"""A template instance that is compiled after the load has its module's state and sources."""

import shutil
import struct
import subprocess

import numpy as np
import pytest

import driver
import handrail as hr
import loading
from handrail._compile import cache
from handrail._compile.binary import ptx
from loading import Stream, device, load, needs_cxx, needs_nvcc

pytestmark = needs_cxx

HOST = """
#include <cstdio>
#include <string>
#include <vector>
float step = 1;  // The C library has a function of this name.
static float gain = 1;
static int written_late = 1;
namespace { std::vector<int> seen = {1, 2}; }
const std::string title = "longer than a short string can hold";
inline int &tally() { static int count; return count; }
static int next() { static int last; return ++last; }
struct Noisy { Noisy() { puts("made"); } ~Noisy() { puts("gone"); } } noisy;
thread_local int scratch;

void set_gain(float value) { gain = step = value; seen.push_back(tally() += next() + scratch++); }
int read_late() { return written_late; }
template <class T> T gained(T x) { return x * gain * step; }
template <class T> void write_late(T x) { written_late = x; }
template <class T> T sums(T) {
    return 1000 * title.size() + 100 * seen.size() + 10 * tally() + next();
}
template <class T> int &counter() { static int count; return count; }
template <class T> int count(T) { return ++counter<char>(); }
template <class T> T local(T) { return scratch; }
template <class T> std::vector<T> pool(3);
template <class T> int pooled(T) { return pool<T>.size(); }
"""

DEVICE = """
__device__ int total;
static __device__ int hidden[2];
__constant__ float weights[2] = {1, 2};
const __constant__ float fixed[2] = {10, 20};
__global__ void add_one() { atomicAdd(&total, 1); hidden[1] = 5; }
template <class T> __global__ void add(T *out, int at) {
    atomicAdd(&total, 1);
    *out = weights[at] + fixed[at] + hidden[at];
}
"""
LAUNCHER = """
__managed__ int shared_with_host;
template <class T> __constant__ T bias;
template <class T> __global__ void biased(T *out) { *out = bias<T>; }
template <class T> int set_weight(T, float weight) {
    return cudaMemcpyToSymbol(weights, &weight, sizeof weight, sizeof weight);
}
template <class T> int set_bias(T, float value) {
    return cudaMemcpyToSymbol(bias<float>, &value, sizeof value);
}
template <class T> void launch(T *out) { add<<<1, 1>>>(out, 1); }
template <class T> int bump(T by) { return shared_with_host += by; }
"""


@pytest.mark.parametrize(
    ("suffix", "compiler"),
    [(".cpp", "g++"), (".cpp", "clang++"), pytest.param(".cu", "g++", marks=needs_nvcc)],
)
def test_host_variables_are_one(tmp_path, run_python, suffix, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    (tmp_path / f"a{suffix}").write_text(HOST)
    script = f"""
        import handrail as hr
        mod = hr.load({str(tmp_path / f"a{suffix}")!r})
        mod.set_gain(3)
        mod.write_late.specialize("int")(7)
        sums = mod.sums.specialize("int")
        counts = [mod.count.specialize(x) for x in ("int", "long")]
        found = mod.gained.specialize("float")(1), mod.read_late(), sums(0), [f(0) for f in counts]
        assert found == (9, 7, 35312, [1, 2]), found
    """
    assert run_python(script, CXX=compiler, **loading.real_nvrtc()) == "made\ngone\n"


@pytest.mark.parametrize(("name", "cause"), [("local", "thread_local"), ("pooled", "constructor")])
def test_what_cannot_be_shared_is_refused(tmp_path, name, cause):
    (tmp_path / "a.cpp").write_text(HOST.replace("puts", "(void)"))
    with pytest.raises(hr.CompileError, match=f"{cause}.*Instantiate the template in the file"):
        hr.load(tmp_path / "a.cpp")[name].specialize("int")


def test_an_instance_calls_another_file_and_sees_its_variables(tmp_path):
    (tmp_path / "a.c").write_text("int kept;\nstatic int n;\nint next(void) { return kept = ++n; }")
    (tmp_path / "b.cpp").write_text(
        'extern "C" { int next(); extern int kept; }\n'
        "template <class T> T both(T) { return next(), kept; }"
    )
    mod = hr.load(tmp_path / "a.c", tmp_path / "b.cpp")
    assert (mod.next(), mod.both(0), mod.both(0.0), mod.next()) == (1, 2, 3, 4)


@pytest.mark.parametrize("suffix", [".cpp", ".cu"])
@pytest.mark.parametrize("include", ['"link/../far/type.h"', "<type.h>", "HEADER"])
def test_headers_are_those_of_the_load(tmp_path, monkeypatch, suffix, include):
    folder = tmp_path / "my files"
    (folder / "far").mkdir(parents=True)
    (folder / "link").symlink_to("far")
    (folder / "far" / "type.h").write_text('#include "inner.h"\n')
    (folder / "far" / "inner.h").write_text("typedef short kept;\n")
    (folder / f"a{suffix}").write_text(
        f'#define HEADER "type.h"\n#include {include}\n'
        f"template <class T> {'__global__' * (suffix == '.cu')} void f(T *x, kept y) {{}}\n"
    )
    monkeypatch.chdir(folder)
    mod = load(f"a{suffix}", flags=["-Ilink"])
    (folder / "far" / "inner.h").write_text("#error edited\n")
    (folder / "far" / "type.h").unlink()
    monkeypatch.chdir(tmp_path)
    signature = mod.f.specialize("int").signature
    assert (signature.parameters[1].type.dtype, signature.file) == ("int16", f"{folder}/a{suffix}")


def test_a_header_that_is_read_from_the_disk_must_be_unchanged(tmp_path):
    (tmp_path / "value.h").write_text("#define VALUE 1\n")
    (tmp_path / "a.cpp").write_text(
        f'#include "{tmp_path}/value.h"\ntemplate <class T> T f(T) {{ return VALUE; }}'
    )
    mod = hr.load(tmp_path / "a.cpp")
    assert mod.f(0) == 1
    (tmp_path / "value.h").write_text("#define VALUE 2\n")
    with pytest.raises(hr.CompileError, match=r"value\.h has changed.*Load the module again"):
        mod.f(0.0)


def test_ptx_is_rewritten_only_in_operands():
    text = (
        ".global .align 4 .u32 x;\n.const .align 4 .b8 add[8] = {1, 2};\n"
        ".global .attribute(.managed) .align 8 .u64 p = generic(x);\n"
        ".visible .entry k()\n.maxntid 1, 1, 1\n{\n// }\n"
        "mov.u32 %r1, %tid.x;\n{ ld.const.u32 %r2, [add+4]; }\nadd.s32 %r1, %r1, %r2;\n}\n"
    )
    assert ptx.variables(text) == {"x": False, "add": True, "p": False}
    [function] = ptx.functions(ptx.redirected(text, "table", {"x": 0, "add": 1}))
    assert " ".join(function.body.split()) == (
        ".reg .b64 %hr_1; ld.global.nc.u64 %hr_1, [table+8]; // } mov.u32 %r1, %tid.x; "
        "{ ld.global.nc.u32 %r2, [%hr_1+4]; } add.s32 %r1, %r1, %r2;"
    )


@pytest.mark.parametrize(
    ("arch", "flags"), [(["sm_80", "sm_120"], []), ("sm_90", ["-G"]), ("sm_90a", ["-lineinfo"])]
)
def test_rewritten_device_code_assembles(arch, flags):
    instance = load(source=DEVICE, arch=arch, flags=flags).add.specialize("float")
    assert str(instance.signature) == "__global__ void add<float>(float *out, int at)"


def test_the_table_points_at_the_modules_variables(fake):
    mod = load(source=DEVICE + "// on the fake")
    out = device([0])
    fake.reset()
    for _ in range(3):
        mod.add[1, 1](out, 1)
    assert (fake.counter("bytes_to_device"), fake.counter("bytes_on_device")) == (3 * 8, 0)
    [code] = mod._programs
    [instance] = code.instances.values()
    table = np.zeros(3, np.uint64)
    with driver.context():
        address = instance.native.variable("__hr_shared_0", 0)
        driver.call("cuMemcpyAsync", table.ctypes.data, address, 3 * struct.calcsize("P"), 0)
        driver.call("cuStreamSynchronize", 0)
    assert table.tolist() == [code.native.variable(x, 0) for x in ("total", "hidden", "weights")]


@needs_nvcc
@pytest.mark.cuda
def test_linked_device_code_has_a_table_for_each_instance(tmp_path):
    (tmp_path / "a.cu").write_text("#include <cooperative_groups.h>\n" + DEVICE)
    mod = loading.load_with_runtime(tmp_path / "a.cu", flags=["-rdc=true"])
    for name in ("float", "double"):
        mod.add.specialize(name)
    instances = mod._programs[0].instances.values()
    assert len({each.native.variable("__hr_shared_0", 0) for each in instances}) == 2
    for each in instances:
        assert {x.name for x in each.binary.state} >= {"total", "hidden", "weights"}


@pytest.fixture(scope="module")
def launchers(tmp_path_factory):
    path = tmp_path_factory.mktemp("instances") / "a.cu"
    path.write_text(DEVICE + (LAUNCHER if driver.REAL else LAUNCHER.replace("__managed__", "")))
    return loading.load_with_runtime(path)


@needs_nvcc
@pytest.mark.cuda
def test_a_host_instance_copies_to_the_modules_symbols(launchers):
    assert launchers.set_weight.specialize("int")(0, 4) == 0
    assert hr.variable(launchers, "weights")[1] == 4
    for value, name in enumerate(["int", "long"]):  # The first of these defines the variable.
        assert launchers.set_bias.specialize(name)(0, value + 1) == 0
        assert hr.variable(launchers, "bias<float>")[0] == value + 1
    tables = [
        x.native.variable("__hr_shared_0", 0) for x in launchers._programs[0].instances.values()
    ]
    assert len(set(tables)) == len(tables) == 3
    out = device([0])
    launchers.biased[1, 1](out)
    assert out.get() == 2
    launchers.add_one[1, 1]()
    launchers.launch(out)
    assert out.get() == 4 + 20 + 5
    if driver.REAL:
        assert [launchers.bump.specialize(x)(2) for x in ("int", "long")] == [2, 4]
        assert hr.variable(launchers, "shared_with_host")[0] == 4


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("host", "flags"),
    [
        ("", []),
        pytest.param("void host() {}", [], marks=[needs_nvcc, pytest.mark.gpu]),
        pytest.param("", ["-rdc=true"], marks=[needs_nvcc, pytest.mark.gpu]),
    ],
)
def test_device_variables_are_one_on_any_number_of_streams(host, flags):
    mod = load(source=DEVICE + host, flags=flags)
    streams = [Stream() for _ in range(3)]
    outs = [device([0], t, stream=s.handle) for t, s in zip("fd", streams, strict=False)]
    for _ in range(50):
        mod.add_one.configure(64, 256, stream=streams[2])()
        for out in outs:
            mod.add[64, 256](out, 1)
    assert hr.variable(mod, "total")[0] == 3 * 50 * 64 * 256
    hr.variable(mod, "weights")[1] = 7
    mod.add[1, 1](outs[1], 1)
    assert outs[1].get() == 7 + 20 + 5


@pytest.mark.cuda
def test_an_instances_first_launch_can_be_captured():
    mod, stream = load(source=DEVICE + "// captured"), Stream()
    out = device([0], stream=stream.handle)
    with loading.capture(stream) as replay:
        mod.add[1, 2](out, 0)
    replay()
    assert (out.get(), hr.variable(mod, "total")[0]) == (11, 2)


STATIC = """
__device__ __noinline__ int ticket() { static int last = 10; return ++last; }
__global__ void first(int *out) { *out = ticket(); }
template <class T> __global__ void later(T *out) { *out = ticket(); }
"""


@pytest.mark.cuda
def test_a_static_variable_of_a_device_function():
    mod, out = load(source=STATIC), device([0], np.int32)
    mod.first[1, 1](out)
    mod.later[1, 1](out)
    assert out.get() == 12


@needs_nvcc
def test_nvcc_cannot_share_such_a_variable():
    with pytest.raises(hr.CompileError, match=r"ticket\(\)::last is a static variable"):
        load(source=STATIC + "void host() {}").later.specialize("int")


IDENTITIES = """
#include <cstdlib>
static const int table[3] = {1, 2, 3};
static const int *cursor = table + 1;
static int slow(int x) { return x; }
inline int quick(int x) { return -x; }
int (*first)(int) = slow, (*second)(int);
namespace { struct Base { virtual ~Base() {} }; struct Derived : Base {}; }
static Base *object = new Derived;
static int __gain = 1;
int set(int gain) { __gain = gain; second = quick; return *cursor++; }
template <class T> int same(T) {
    return (cursor - table == 2) + 2 * (first == slow) + 4 * (second == quick) +
           8 * (dynamic_cast<Derived *>(object) != nullptr) + 16 * __gain;
}
template <class T> void leave(T code) { exit(code); }
template <class T> const T root = T(rand());
template <class T> T unguarded(T) { return root<T>; }
"""


@pytest.mark.parametrize(
    ("suffix", "compiler"),
    [(".cpp", "g++"), (".cpp", "clang++"), pytest.param(".cu", "g++", marks=needs_nvcc)],
)
def test_constants_functions_and_types_have_one_address(tmp_path, run_python, suffix, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    (tmp_path / f"a{suffix}").write_text(IDENTITIES)
    script = f"""
        import handrail as hr
        mod = hr.load({str(tmp_path / f"a{suffix}")!r})
        mod.set(3)
        print(mod.same(0))
    """
    assert run_python(script, CXX=compiler, **loading.real_nvrtc()) == "63\n"


def test_an_instance_is_guarded_and_constructs_nothing(tmp_path):
    (tmp_path / "a.cpp").write_text(IDENTITIES)
    mod = hr.load(tmp_path / "a.cpp", flags=["-fvisibility=hidden"])
    with pytest.raises(hr.AbortError, match=r"exit\(3\)"):
        mod.leave(3)
    with pytest.raises(hr.CompileError, match="has a constructor"):
        mod.unguarded(0)


def test_instances_share_a_member_of_an_archive(tmp_path):
    (tmp_path / "n.c").write_text("static int n; int next(void) { return ++n; }")
    subprocess.run(["cc", "-c", "-fPIC", "n.c"], cwd=tmp_path, check=True)
    subprocess.run(["ar", "rcs", "libn.a", "n.o"], cwd=tmp_path, check=True)
    (tmp_path / "a.cpp").write_text(
        'extern "C" int next();\ntemplate <class T> int f(T) { return next(); }'
    )
    mod = hr.load(tmp_path / "a.cpp", libraries=[tmp_path / "libn.a"])
    assert (mod.f(0), mod.f(0.0)) == (1, 2)


def test_a_length_may_be_a_template_argument(tmp_path):
    (tmp_path / "a.cpp").write_text("template <class T, unsigned K> void f(T x[2 * K]) {}")
    f = hr.load(tmp_path / "a.cpp").f.specialize("float", 2)
    f(np.zeros(4, np.float32))
    with pytest.raises(hr.ArgumentError, match="4"):
        f(np.zeros(3, np.float32))


def test_an_unsigned_instance_of_the_file_is_not_built_again(tmp_path, monkeypatch):
    (tmp_path / "sizes.cpp").write_text(
        "template <unsigned N, long M> long sum() { return N + M; } template long sum<256, -1>();\n"
        "template <auto N> int size() { return sizeof N; } template int size<2l>();\n"
    )
    mod = hr.load(tmp_path / "sizes.cpp")
    assert mod.size.specialize(2)() == 4
    monkeypatch.delattr(cache, "build_instance")
    assert mod.sum.specialize(256, -1)() == 255
