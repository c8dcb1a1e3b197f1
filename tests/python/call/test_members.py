"""What a module offers beyond exported free functions."""

import inspect
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import handrail as hr
from handrail._compile.source import outline
from handrail._compile.tools import nvcc
from loading import SOURCES, device, load, needs_cxx, needs_nvcc

pytestmark = needs_cxx


@pytest.fixture(scope="module")
def mod():
    return hr.load(SOURCES / "members.cpp", flags=["-w"])


def test_static_and_inline_functions(mod):
    assert (mod.twice(4), mod.twice(4.0), mod.square(5)) == (8, 8.25, 25)
    assert (mod.by_macro(None), mod.by_macro(mod.twice), mod.physics.hidden(1)) == (7, 14, 2)
    assert str(mod.square.signature) == "int square(int x)"


def test_static_methods(mod):
    assert (mod.Math.add(1), mod.Math.outside(9), mod.Math.Inner.depth()) == (12, 5, 2)
    assert mod.Math.calls.value == 1
    out = np.zeros(1, np.int16)
    mod.Math.fill(out)
    assert out[0] == 9
    assert dir(mod.Math) == ["BASE", "Inner", "OLD_STYLE", "add", "calls", "fill", "outside"]


def test_constants(mod):
    assert (mod.TILE, mod.HALF_TILE, mod.LARGE, mod.RATE) == (16, 8, 2**64 - 1, 0.125)
    assert (mod.ORIGIN, mod.PRIMES) == ({"x": 1, "y": 2}, [2, 3, 5])
    assert (mod.TITLE, mod.AUTHOR, mod.physics.GRAVITY) == ("members", "nobody", 9.5)
    assert (mod.Math.BASE, mod.Math.OLD_STYLE) == (10, 11)
    with pytest.raises(hr.ArgumentError, match="read-only"):
        hr.variable(mod, "PRIMES")[0] = 1


def test_host_variables(mod):
    mod.counter.value = 10
    assert (mod.bump(), mod.counter.value, hr.variable(mod, "counter")[0]) == (11, 11, 11)
    hr.variable(mod, "weights")[1, 2] = 4
    mod.bias.value = 1
    mod.source.value = np.full(100_000, 2, np.float32)  # The variable keeps it alive.
    assert (mod.weighted(), mod.by_macro(mod.chosen, 2)) == (7, 4)
    with pytest.raises(hr.ArgumentError, match=r"assign to counter\.value"):
        mod.counter = 5
    with pytest.raises(hr.ArgumentError, match="Pass an integer"):
        mod.counter.value = 1.5


def test_dir_has_only_what_the_compiler_saw(mod):
    assert not {"absent", "ABSENT", "alignas", "per_thread", "label", "Padded"} & set(dir(mod))
    assert all(name.isidentifier() and "hr_" not in name for name in dir(mod))


def test_default_arguments(mod):
    rest = float(np.float32(0.1)) + 1 + 4 + 4 + (2**32 - 1) + 16 + 2
    assert mod.mixed(1) == pytest.approx(1 + rest, abs=1e-5)
    assert mod.mixed(1, mask=0, p=(0, 0)) == pytest.approx(rest - 2**32 - 2, abs=1e-5)
    assert inspect.signature(mod.mixed).parameters["a"].default == float(np.float32(0.1))
    assert (mod.physics.fall(2), mod.either(5), mod.either("abc")) == (38, 6, 5)
    assert (mod.qualified([0]), mod.qualified(np.zeros(1, np.int32))) == (1, 2)
    assert (mod.either(1.0), mod.flagged(), mod.changing(1)) == (1, 3, 3)
    with pytest.raises(hr.ArgumentError, match="a is missing"):  # Its default is no constant.
        mod.changing()


def test_python_signatures(mod):
    assert str(inspect.signature(mod.Math.add)) == "(a: 'int', b: 'int' = 11) -> 'int'"
    assert str(inspect.signature(mod.twice)) == "(x: 'int | double') -> 'int | double'"
    assert str(inspect.signature(mod.ramp)) == "(out: 'T *', n: 'int' = 3)"


def test_template_arguments_by_keyword(mod):
    out = np.zeros(3, np.float32)
    mod.ramp.specialize(STEP=2)(out)
    assert out.tolist() == [0, 2, 4]
    mod.ramp.specialize("float", DOWN=True).specialize(STEP=3)(out, n=2)
    assert out.tolist() == [0, -3, 4]
    for call, message in [
        (lambda: mod.ramp(out), r"Use ramp.specialize\(STEP=...\)"),
        (lambda: mod.ramp.specialize(STRIDE=1), "no template parameter STRIDE. It has T, STEP"),
        (lambda: mod.ramp.specialize("float", T="int"), "T of ramp is given twice"),
    ]:
        with pytest.raises(hr.ArgumentError, match=message):
            call()


def test_unions_that_only_rename_numbers(mod):
    assert mod.brightest(np.arange(6, dtype=np.float32), 2) == 5
    assert mod.swapped(mod.swapped((1, 2, 3))) == {"x": 1, "y": 2, "z": 3}
    with pytest.raises(hr.ArgumentError, match="needs float32"):
        mod.brightest(np.arange(6.0), 2)


def test_unions_take_one_member(mod):
    assert mod.negated({"whole": 0x3F800000}) == {"real": -1, "whole": 0xBF800000}
    assert mod.negated((2.0,))["real"] == -2
    assert mod.widened({"wide": 1.5, "tail": 2}, 4) == 7.5
    values = np.arange(3, dtype=np.float32)
    assert mod.resolve({"kind": 0, "linear": {"data": values, "count": 3}}) == 2
    assert mod.resolve({"kind": 2, "constant": 0.25}) == 0.25
    assert mod.resolve(mod.new("Resource", {"kind": 1, "table": np.array([6], np.int32)})) == 6
    for value, message in [
        ({"kind": 1, "table": None, "constant": 1}, "another member of the same union"),
        ({"kind": 1}, "lacks linear"),
        ({"kind": 1, "table": values}, "r.table has dtype float32"),
    ]:
        with pytest.raises(hr.ArgumentError, match=message):
            mod.resolve(value)


def test_c_files_and_helpers_that_cannot_stand_alone(tmp_path):
    (tmp_path / "shared.h").write_text(
        "static int calls;\nstatic const int LIMIT = 4;\n"
        "static inline int next(void) { return ++calls; }\n"
    )
    (tmp_path / "a.c").write_text(
        '#include "shared.h"\nint nowhere(void);\n'
        "static inline int broken(void) { return nowhere(); }\n"
        'static inline void folded(int n) { __asm__("" :: "i"(n)); }\n'
        "inline int bare(int x) { return x + 1; }\n"
        "static int helper(int x) { return -x; }\n"
    )
    (tmp_path / "b.c").write_text('#include "shared.h"\nint helper(int x) { return x; }\n')
    mod = hr.load(tmp_path / "a.c", tmp_path / "b.c")
    assert (mod.bare(1), mod.helper(1), mod.LIMIT) == (2, 1, 4)
    assert not {"broken", "folded"} & set(dir(mod))
    with pytest.raises(hr.ArgumentError, match="2 files each have their own calls"):
        mod.calls  # noqa: B018


KERNELS = """
constexpr int BLOCK = 8 * 16;
namespace shape { constexpr float SCALE = 0.5f; const long long ZERO = 0; }
#if 0 + 0
constexpr int ABSENT = 1;
#endif
struct Vec { union { float x, r; }; union { float y, g; }; };
struct Options { int count; float scale; };
__global__ void scale(Vec *v, const Options *options, int offset = BLOCK / 2, float add = 1.0f) {
    v[threadIdx.x].x = options->scale * options->count + offset + add;
}
__global__ void sample(cudaTextureObject_t image, unsigned long long *out, int n) { *out = image; }
template <class T, int STEP> __global__ void ramp(T *out) { out[threadIdx.x] = STEP * threadIdx.x; }
"""


@pytest.fixture(scope="module")
def kernels():
    return load(source=KERNELS, device="cpu")


def test_a_file_of_kernels(kernels):
    assert (kernels.BLOCK, kernels.shape.SCALE, kernels.shape.ZERO) == (128, 0.5, 0)
    assert dir(kernels) == ["BLOCK", "new", "ramp", "sample", "scale", "shape"]
    defaults = [each.default for each in inspect.signature(kernels.scale).parameters.values()]
    assert defaults[2:] == [64, 1.0]


def test_a_dict_for_a_kernels_pointer_to_a_const_struct(kernels):
    vectors = np.zeros((2, 2), np.float32)
    kernels.scale[1, 2](vectors, {"count": 3, "scale": 0.5})
    assert vectors.tolist() == [[66.5, 0]] * 2
    kernels.scale[1, 1](vectors, kernels.new("Options", (2, 1)), add=0)
    assert vectors[0, 0] == 66
    with pytest.raises(hr.ArgumentError, match="v is a dict"):
        kernels.scale[1, 1]({"x": 0, "y": 0}, (1, 1))


@pytest.mark.gpu
def test_such_a_dict_is_uploaded():
    vectors = device([0, 0])
    hr.load(source=KERNELS).scale[1, 1](vectors, {"count": 3, "scale": 0.5})
    assert hr.view(vectors)[0] == 66.5


def test_a_kernel_deduces_what_keywords_leave_out(kernels):
    out = np.zeros(3, np.int16)
    kernels.ramp.specialize(STEP=5)[1, 3](out)
    assert out.tolist() == [0, 5, 10]


def test_textures_of_cupy(kernels, monkeypatch):
    module = SimpleNamespace(TextureObject=type("TextureObject", (), {"ptr": 2**40}))
    module.SurfaceObject = type("SurfaceObject", (), {"ptr": 1})
    monkeypatch.setitem(sys.modules, "cupy.cuda.texture", module)
    out, texture = np.zeros(1, np.uint64), module.TextureObject()
    kernels.sample[1, 1](texture, out, 0)
    assert out[0] == 2**40
    for arguments in [(module.SurfaceObject(), out, 0), (texture, out, texture)]:
        with pytest.raises(hr.ArgumentError, match="Object, but its type is"):
            kernels.sample[1, 1](*arguments)


@pytest.mark.gpu
def test_a_real_texture_of_cupy():
    cupy = pytest.importorskip("cupy")
    texture, runtime = cupy.cuda.texture, cupy.cuda.runtime
    x, out = cupy.arange(4, dtype="float32"), cupy.zeros(4, "float32")
    resource = texture.ResourceDescriptor(
        runtime.cudaResourceTypeLinear,
        arr=x,
        chDesc=texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindFloat),
        sizeInBytes=x.nbytes,
    )
    image = texture.TextureObject(resource, texture.TextureDescriptor(readMode=0))
    source = """__global__ void fetch(cudaTextureObject_t image, float *out) {
        out[threadIdx.x] = tex1Dfetch<float>(image, threadIdx.x); }"""
    hr.load(source=source).fetch[1, 4](image, out)
    assert out.tolist() == [0, 1, 2, 3]


@needs_nvcc
def test_host_code_in_a_cuda_file():
    mod = load(
        source="""
        constexpr int N = 3;
        __device__ int on_device;
        static int on_host = 4;
        static __device__ int only_device(int x) { return x; }
        __device__ int exported_device(int x) { return x; }
        inline __host__ __device__ int both(int x) { return x + N; }
        static __global__ void kernel(int *x) { *x = both(only_device(on_device)); }
        static cudaError_t launch(int *x, cudaStream_t stream = 0, dim3 grid = dim3(N, 2)) {
            if (x) kernel<<<grid, 1, 0, stream>>>(x);
            return (cudaError_t)(grid.x * grid.y + on_host);
        }
        size_t bytes(const cudaResourceDesc *d) { return d->res.linear.sizeInBytes; }
        """
    )
    assert dir(mod) == ["N", "both", "bytes", "kernel", "launch", "new", "on_host"]
    assert (mod.both(1), mod.launch(None), mod.cudaSuccess) == (4, 10, 0)
    description = mod.new("cudaResourceDesc")
    description.value["res"]["linear"]["sizeInBytes"] = 40
    assert mod.bytes(description) == 40


@needs_nvcc
def test_functions_under_a_false_ifdef_cost_one_more_compilation(tmp_path, monkeypatch):
    hidden = "".join(
        f"#ifdef LIBRARY_{i}\nstatic int code(status_{i} error) {{ return 0; }}\n#endif\n"
        for i in range(4)
    )
    (tmp_path / "codes.cu").write_text(hidden + "static int code(int error) { return -error; }")
    runs, translate = [], nvcc.Nvcc.translate
    monkeypatch.setattr(
        nvcc.Nvcc, "translate", lambda *a, **k: runs.append(a) or translate(*a, **k)
    )
    assert hr.load(tmp_path / "codes.cu", flags=["-w"], device="cuda", arch="sm_90").code(3) == -3
    assert len(runs) == 2


def test_large_tables_and_comments_are_read_in_one_pass(tmp_path):
    table, comment = ", ".join(map(str, range(100_000))), "words " * 50_000
    (tmp_path / "table.cpp").write_text(
        f"static const int TABLE[] = {{{table}}};\n"
        f"struct S {{ /* {comment} */ static int at(int i = 7) {{ return TABLE[i]; }} }};\n"
    )
    assert hr.load(tmp_path / "table.cpp").S.at() == 7


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("template <class T> struct alignas(16) P { T x; };", []),
        ("template <class T> struct MY_ALIGN(16) P : Base<T> { T x; };", []),
        ("template <int N = sizeof(int)> void f(int x = {}) {}", ["f"]),
        ("template <class T> std::function<void(T)> make(T x) {}", ["make"]),
        ("template <class T> struct S make(T x) {}", ["make"]),
        ("template <class T> void S<T>::method(T x) {}", []),
        ("template <class T> T operator+(S<T> a, T b) {}", []),
        ("template <class T> T table = make(T{1});", []),
    ],
)
def test_what_counts_as_a_function_template(text, names):
    assert [each.name for each in outline.templates(text.encode())] == names
