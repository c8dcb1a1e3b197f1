"""Kernels on the CPU: variables, calls, atomics, output, failures and refusals."""

import ctypes
import platform
import re

import ml_dtypes
import numpy as np
import pytest

import cpu_kernels
import handrail as hr
from cpu_kernels import zeros


@pytest.fixture
def mod():
    return cpu_kernels.load("language")


def line(comment):
    return re.escape(cpu_kernels.line("language", comment))


def test_every_thread_runs_once_and_knows_its_place(mod):
    out = zeros(2, 3, 5, 3, 2, 7, 7)
    mod.positions[(5, 3, 2), (7, 2, 3)](out)
    assert np.array_equal(out[..., :6], np.moveaxis(np.indices(out.shape[:6]), 0, -1))
    assert np.all(out[..., 6].reshape(-1, 42) == np.arange(42) % 32)


def test_a_struct_comes_by_value(mod):
    out = np.zeros(4)
    mod.by_value[1, 1](-5, {"small": -6, "wide": 2.5, "list": [1, 2, 3, -4, 5]}, 3, out)
    assert out.tolist() == [-5, -6, 2.5, -4]


def test_variables_start_as_declared_and_last(mod):
    out = np.zeros(6, np.float32)
    mod.variables[1, 1](1, out)
    assert out.tolist() == [-1.5, -7, 300, ord("d"), 41, 11]
    mod.variables[1, 1](2, out)
    assert out.tolist() == [2, -7, 300, ord("b"), 42, 12]


def test_calls_may_be_recursive_indirect_or_virtual(mod):
    out, i = zeros(12, 4), np.arange(12)
    mod.calls[1, 12](out)
    assert out[:, 0].tolist() == [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89]
    assert np.array_equal(out[:, 1], 2 * i - 3 + i % 4 + 1)
    assert np.array_equal(out[:, 2], np.where(i % 2, -i, 2 * i))
    assert np.array_equal(out[:, 3], 4 - i % 2)


def test_a_recursive_function_may_wait_at_a_barrier(mod):
    out = zeros(64)
    mod.recursive_barriers[1, 64](out)
    assert np.all(out == sum(range(64)) + 63)


def test_atomics_lose_nothing_between_blocks(mod):
    blocks, n = 99, 99 * 101
    ints, longs = np.array([0, 0, 0, 0, -1], np.int32), np.array([0, 0, 0, 0, -1], np.int64)
    counts, floats, doubles = np.zeros(6, np.uint32), np.zeros(4, np.float32), np.zeros(1)
    halves, brains = np.zeros(4, np.float16), np.zeros(2, ml_dtypes.bfloat16)
    mod.atomics[blocks, 101](ints, longs, counts, floats, doubles, halves, brains)
    for found, values in [(ints, np.arange(n) - 1000), (longs, (np.arange(n) - 1000) << 33)]:
        folds = [np.minimum, np.maximum, np.bitwise_or, np.bitwise_xor]
        assert found.tolist() == [*(x.reduce(values) for x in folds), 64]
    assert counts[[0, 1, 2, 5]].tolist() == [3 * n, n % 100, -n % 100, 2 * n]
    assert counts[3] + counts[4] == sum(range(n))
    assert [*floats, *doubles] == [n / 2, 0, n, 2 * n, n / 4]
    assert [*halves, *brains] == [0, 1.5 * blocks, blocks, -blocks, 2 * blocks, 0]


def test_an_atomic_may_have_16_bytes(mod):
    pair = np.zeros(1, [("low", np.int64), ("high", np.int64)])
    mod.wide_atomics[100, 64](pair)
    assert pair.tolist() == [(6400, -12800)]


def test_the_callers_rounding_mode_changes_nothing_and_is_kept(mod):
    libm, upward = ctypes.CDLL("libm.so.6"), 0x800 if platform.machine() == "x86_64" else 0x400000
    x = np.ones(1 << 14, np.float32)
    libm.fesetround(upward)
    try:
        mod.halve[64, 256](x)
        assert libm.fegetround() == upward
    finally:
        libm.fesetround(0)
    assert np.all(x == 0.5)


def test_printf_comes_in_the_order_of_the_blocks(mod, capfd):
    mod.prints[40, 2]()
    rest = f"| 1.50|a  |{-1 << 40}|z|0xff|  7|-2|100%"
    assert capfd.readouterr().out.splitlines() == [f"{block}{rest}" for block in range(40)]


def test_an_assertion_names_the_first_thread_that_failed_it(mod):
    said = rf"Thread \(8, 0, 0\) of block \(6, 0, 0\) .* < limit` at {line('the assertion')}"
    with pytest.raises(hr.DeviceError, match=said):
        mod.asserts[64, 32](200)
    mod.asserts[64, 32](2048)


def test_a_trap_names_its_line(mod):
    with pytest.raises(hr.DeviceError, match=f"trapped at {line('the trap')}"):
        mod.traps[1, 1]()


def test_a_misaligned_access_fails_as_on_a_gpu(mod):
    with pytest.raises(hr.MemoryFault, match=f"misaligned .* {line('the misaligned load')}"):
        mod.misaligned[1, 1](np.zeros(8, np.int8), zeros(1))


def test_a_pointer_that_is_cast_to_a_wider_type_is_checked_too(mod):
    values, out = np.arange(4, dtype=np.int32).view(np.int8), zeros(2)
    mod.recast[1, 2](values[4:], out)
    assert out.tolist() == [1, 2]
    mod.recast[1, 2](values[1:], None)
    with pytest.raises(hr.MemoryFault, match="misaligned"):
        mod.recast[1, 2](values[1:], out)


@pytest.mark.parametrize(
    ("kernel", "said"),
    [("overflows", "overflowed its stack"), ("frees", "freed"), ("calls_data", "bad pointer")],
)
def test_what_would_crash_the_process_raises(mod, kernel, said):
    with pytest.raises(hr.MemoryFault, match=f"{kernel}: .*{said}"):
        getattr(mod, kernel)[8, 32](zeros(4))


def test_the_process_survives_a_wild_access_and_ctrl_c_stops_a_kernel(mod, run_python):
    printed = run_python(
        """
        import os, signal, threading, numpy as np, handrail as hr, cpu_kernels
        mod = cpu_kernels.load("language")
        for address in (0, 64, 1 << 63):
            try:
                mod.wild[64, 32](address)
            except hr.MemoryFault:
                print("caught")
        flag = np.zeros(1, np.int32)
        for launch in (
            lambda: mod.endless[8, 64](flag, 0),
            lambda: mod.endless[8, 64](flag, 7),
            lambda: mod.counts_for_ever[8, 64](flag.view(np.uint32), 2),
        ):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                launch()
            except KeyboardInterrupt:
                print("stopped")
        mod.counts_for_ever[1, 1](flag.view(np.uint32), 3)
        print(*flag)
        """,
        HANDRAIL_NUM_THREADS="4",
    )
    assert printed.split() == ["caught"] * 3 + ["stopped"] * 3 + ["4"]


def test_what_is_not_supported_is_refused_by_name(mod):
    with pytest.raises(hr.Error, match=rf"instruction tex\.1d\S* at {line('the texture')}"):
        mod.textured[1, 1](0, np.zeros(1, np.float32))
    with pytest.raises(hr.Error, match="cluster"):
        mod.clustered[2, 1]()
    with pytest.raises(hr.Error, match="register %pm0"):
        mod.counted[1, 1](np.zeros(1, np.uint32))
