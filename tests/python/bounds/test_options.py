"""bounds=, and what the analysis tells of a kernel."""

import numpy as np
import pytest

import handrail as hr
import loading
from handrail._compile.bounds.module import CheckedModule

SOURCE = """
__device__ int calls;
__global__ void shift(float *y, float *x, int by) {
    y[threadIdx.x + by] = x[threadIdx.x + 1];
    atomicAdd(&calls, 1);
}
"""


def arrays(place):
    return place.in_a_row(np.zeros(4, np.float32), np.zeros(1, np.float32))[0], place.in_a_row(
        np.arange(4, dtype=np.float32)
    )[0]


def expect(place, kernel, bounds):
    y, x = arrays(place)
    assert kernel.info.bounds == bounds
    if bounds == "all":
        with pytest.raises(hr.BoundsError, match=r"read x\[4\]"):
            place.run(kernel[1, 4], y, x, 0)
        return
    place.run(kernel[1, 4], y, x, 0)
    assert place.get(y).tolist() == [1, 2, 3, 77]
    if bounds == "off":
        place.run(kernel[1, 4], y, x, 1)
    else:
        with pytest.raises(hr.BoundsError, match=r"wrote y\[4\]"):
            place.run(kernel[1, 4], y, x, 1)


@pytest.mark.parametrize("loaded", ["all", "off"])
def test_each_setting_by_load_and_by_configure(place, loaded):
    module = place.load(source=SOURCE, bounds=loaded)
    expect(place, module.shift, loaded)
    for bounds in ("writes", "off", "all"):
        expect(place, module.shift.configure(bounds=bounds), bounds)
    before = hr.variable(module, "calls")[0]
    for bounds in ("writes", "off", "all"):
        place.run(module.shift.configure(1, 2, bounds=bounds), *arrays(place), 0)
    assert hr.variable(module, "calls")[0] == before + 6


def test_the_environment_sets_the_default(place, monkeypatch):
    monkeypatch.setenv("HANDRAIL_BOUNDS", "off")
    assert place.load(source=SOURCE).shift.info.bounds == "off"
    assert place.load(source=SOURCE, bounds="all").shift.info.bounds == "all"


def test_a_wrong_setting_is_refused(monkeypatch):
    module = loading.load(source=SOURCE, device="cpu")
    for wrong in ("reads", False):
        with pytest.raises(hr.ArgumentError, match=r'bounds is .*Use "all", "writes" or "off"'):
            hr.load(source=SOURCE, bounds=wrong)
        with pytest.raises(hr.ArgumentError, match=r'bounds is .*Use "all", "writes" or "off"'):
            module.shift.configure(bounds=wrong)
    monkeypatch.setenv("HANDRAIL_BOUNDS", "1")
    with pytest.raises(hr.ArgumentError, match="HANDRAIL_BOUNDS is '1'"):
        hr.load(source=SOURCE)


def test_what_a_kernel_writes(overruns):
    written = {
        "total": ("y",),
        "layer": ("s.out",),
        "choose": ("a", "b"),
        "rows": ("list",),
        "keep": ("where", "kept"),
        "positive": (),
    }
    assert {name: overruns[name].info.writes for name in written} == written


def test_an_array_that_is_only_read_may_be_read_only_and_keeps_its_version():
    module, x = loading.load(source=SOURCE, device="cpu"), np.ones(3, np.float32)
    x.flags.writeable = False
    module.shift[1, 2](np.zeros(2, np.float32), x, 0)
    with pytest.raises(hr.ArgumentError, match="y is read-only"):
        module.shift[1, 2](x, x, 0)
    torch = pytest.importorskip("torch")
    y, x = torch.zeros(2), torch.ones(3)
    module.shift[1, 2](y, x, 0)
    assert (y._version, x._version) == (1, 0)


def test_a_write_through_a_const_pointer_counts():
    module = loading.load(source="__global__ void k(const int *x) { *(int *)x = 1; }", device="cpu")
    with pytest.raises(hr.ArgumentError, match="x is read-only"):
        module.k[1, 1](np.frombuffer(bytes(4), np.int32))


def test_checks_never_lower_the_threads_that_a_block_can_have():
    """Without checks, each of these has as many registers as a block of 1024 threads allows."""
    source = "".join(
        f"""__global__ void k{count}(float *y, const float *x, const int *at) {{
            float v[{count}], sum = 0;
            for (int i = 0; i < {count}; i++) v[i] = x[at[i] + threadIdx.x];
            for (int j = 0; j < at[0]; j++)
                for (int i = 0; i < {count}; i++) v[i] = v[i] * v[(i + 1) % {count}] + x[at[j] * i];
            for (int i = 0; i < {count}; i++) sum += v[i];
            y[threadIdx.x] = sum;
        }}"""
        for count in range(24, 56, 4)
    )
    plain, checked = (
        loading.load(source=source, device="cuda", arch="sm_90", bounds=x) for x in ("off", "all")
    )
    full = [name for name in dir(plain) if name[0] == "k" and 48 < plain[name].info.registers <= 64]
    assert full
    assert all(checked[name].info.registers <= 64 for name in full)


def test_unusual_assembly_keeps_its_checks():
    source = """
    __global__ void bytes(char *y) {
        asm volatile("{ .reg .b8 t; ld.b8 t, [%0]; st.b8 [%0+1], t; }" :: "l"(y + threadIdx.x));
    }
    __global__ void remote(const size_t *at) {
        asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], 1, [%1];"
                     :: "l"(at[0]), "l"(at[1]));
    }
    __global__ void far(int *y) { y[(1L << 61) - 1 + threadIdx.x] = 1; }"""
    module = loading.load(source=source, device="cuda", arch="sm_90")
    assert module.bytes.info.unchecked == module.far.info.unchecked == ()
    assert "st.async" in module.remote.info.unchecked[0]


@pytest.mark.parametrize("request_for_more", ["", "setmaxnreg.inc.sync.aligned.u32 240;"])
def test_a_kernel_that_asks_for_registers_gets_no_limit(request_for_more):
    """With a limit of 32, it would wait for ever for its 240."""
    text = f""".version 8.0\n.target sm_90a\n.entry k(.param .u64 y) {{
        .reg .b64 %y; {request_for_more} ld.param.u64 %y, [y]; st.u32 [%y], 1; ret;
    }}"""
    checked = CheckedModule(text, True, False, str).text((), {"k": 32})
    assert (".maxnreg 32" in checked) == (not request_for_more)


def test_code_that_the_rewrite_cannot_take_runs_unchecked_and_says_so(monkeypatch, tmp_path):
    def fail(*_):
        raise IndexError("unexpected")

    monkeypatch.setattr("handrail._compile.bounds.module.CheckedModule", fail)
    with pytest.warns(hr.CompileWarning, match="run without bounds checks.*unexpected"):
        module = loading.load(source=f"// {tmp_path}{SOURCE}", device="cpu")
    assert module.shift.info.unchecked == ("all: IndexError('unexpected')",)
    y = np.zeros(1, np.float32)
    module.shift[1, 1](y, np.float32([1, 2]), 0)
    assert y[0] == 2
