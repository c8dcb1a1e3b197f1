"""Function pointers, pointers that a library hands out, and its variables."""

import ctypes
import gc
import math
import weakref

import numpy as np
import pytest

import handrail as hr
from binding import compile_library, installed
from loading import SOURCES, address, device

STEP = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)


@pytest.fixture(scope="module")
def lib(tmp_path_factory):
    path = tmp_path_factory.mktemp("callbacks") / "libcallbacks.so"
    return hr.bind(compile_library(SOURCES / "callbacks.c", path), SOURCES / "callbacks.h")


def test_arguments_arrive_as_results_do(lib):
    seen = []

    def each(item, name, scale):
        seen.append((item.read(), name, scale))
        return item.read()["id"] + 0.5

    assert lib.visit(each, 2) == 2
    assert seen == [({"id": at, "weight": 0.5}, "name", 2.0) for at in range(2)]


@pytest.mark.parametrize("wrap", [lambda function: function, STEP])
@pytest.mark.parametrize("runner", ["run_hook", "run_hook_on_a_thread"])
def test_an_exception_is_raised_from_the_call_that_ran_it(lib, wrap, runner):
    lib.set_hook(wrap(lambda value: 12 // value))
    gc.collect()
    with pytest.raises(ZeroDivisionError) as raised:
        lib[runner](0)
    assert raised.traceback[-1].name == "<lambda>"
    assert lib[runner](3) == 4


def test_nothing_more_runs_after_an_exception(lib):
    calls = []

    def each(*_):
        calls.append(1)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lib.visit(each, 5)
    assert calls == [1]


def test_wrong_callables_and_results(lib):
    for value, message in [
        (lambda: 0, "function must take 1 arguments"),
        (ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double)(abs), "argument 1: a float instead of"),
        (lib.visit, r"must be a host function of the type int \(int\)"),
    ]:
        with pytest.raises(hr.ArgumentError, match=message):
            lib.set_hook(value)
    with pytest.raises(hr.ArgumentError, match="record by value"):
        lib.by_value(lambda item: 0)
    lib.set_hook(lambda value: None)
    with pytest.raises(hr.ArgumentError, match="result of the function of set_hook is None"):
        lib.run_hook(1)


def test_native_functions_and_structs_by_value(lib):
    class Record(ctypes.Structure):
        _fields_ = [("id", ctypes.c_int), ("weight", ctypes.c_double)]

    assert lib.by_value(ctypes.CFUNCTYPE(ctypes.c_int, Record)(lambda item: item.id)) == 4
    assert lib.run_table({"step": ctypes.CDLL(None).abs, "start": -3}) == 3
    lib.set_hook(math.factorial)
    assert lib.run_table({"step": lib.run_hook, "start": 4}) == 24


def test_cells_keep_their_callables_and_calls_do_not(lib):
    class Adder:
        def add(self, value):
            return value + 1

    adder = Adder()
    alive, steps = weakref.ref(adder), lib.new("table", {"step": adder.add, "start": 1})
    lib.set_hook(adder.add)
    del adder
    assert lib.run_table(steps) == 2
    stale = lib.hook.value
    lib.set_hook(abs)
    del steps
    gc.collect()
    assert alive() is None
    lib.hook.value = hr.address(stale)
    with pytest.raises(hr.ArgumentError, match="which Python has freed"):
        lib.run_hook(1)


def test_qsort():
    libc = installed("libc.so.6", "stdlib.h")
    values = np.random.default_rng(0).permutation(50).astype(np.int32)
    libc.qsort(values, 50, 4, lambda a, b: a.read(dtype="int32") - b.read(dtype=np.int32))
    assert values.tolist() == list(range(50))


def test_sqlite_rows():
    sqlite = installed("sqlite3", "sqlite3.h")
    database, rows = sqlite.new("sqlite3 *"), []
    sqlite.sqlite3_open(":memory:", database)

    def row(_, count, values, names):
        rows.append(dict(zip(names.read(count), values.read(count), strict=True)))
        return 0

    assert sqlite.sqlite3_exec(database, "select 1 a, 'x' b, null c", row, None, None) == 0
    assert rows == [{"a": "1", "b": "x", "c": None}]
    assert sqlite.sqlite3_version == sqlite.sqlite3_libversion()
    sqlite.sqlite3_close(database)


def test_a_returned_pointer_can_be_viewed(lib):
    pointer = lib.numbers(6)
    view = pointer.view((2, 3))
    view[1, 2] = 9
    assert (pointer.read(6), view[1].to_numpy().tolist()) == ([0, 1, 2, 3, 4, 9], [3, 4, 9])
    assert pointer.view(2, "uint32")[1] == 0x3F800000
    with pytest.raises(hr.BoundsError, match="at most"):
        pointer.view(1 << 44)
    with pytest.raises(hr.ArgumentError, match="not negative"):
        pointer.view(-1)
    lib.numbers_free(pointer)
    for use in (lambda: view[0, 0], pointer.read):
        with pytest.raises(hr.ArgumentError, match="numbers_free has destroyed"):
            use()


def test_a_pointer_into_an_array_knows_its_end(lib):
    inside = lib.middle(np.arange(5, dtype=np.float32))
    assert inside.view(3).to_numpy().tolist() == [2, 3, 4]
    for follow in (inside.view, inside.read):
        with pytest.raises(hr.BoundsError, match="at most 3 elements"):
            follow(4)
    with pytest.raises(hr.ArgumentError, match="read-only"):
        inside.view(3)[0] = 1
    with pytest.raises(hr.MemoryFault):
        lib.new("float *", hr.address(64)).read()
    for cell, message in [(lib.new("float *"), "is NULL"), (lib.new("int"), "not a pointer")]:
        with pytest.raises(hr.ArgumentError, match=message):
            cell.view(1)


@pytest.mark.cuda
def test_a_pointer_to_the_gpu(lib):
    array = device([1, 2, 3, 4])
    pointer = lib.new("float *", hr.address(address(array) + 4))
    view = pointer.view(3)
    view[0] = 9
    assert (view.device, pointer.read(2), hr.view(array)[1]) == ("cuda:0", [9, 3], 9)
    with pytest.raises(hr.BoundsError):
        pointer.view(1 << 30)


def test_addresses_of_freed_callables_are_used_again(lib, monkeypatch):
    monkeypatch.setattr("handrail._call.callbacks._RESTING", 8)
    addresses = set()
    for step in range(200):
        lib.set_hook(lambda value, step=step: value + step)
        assert lib.run_hook(1) == 1 + step
        addresses.add(lib.hook.value)
    assert 8 < len(addresses) < 50


def test_float_macros_and_variables(lib):
    assert (lib.HALF, lib.TINY, lib.THIRD, lib.ROUNDED) == (0.5, 0.0005, 1 / 3, 2)
    assert isinstance(lib.ROUNDED, int)
    assert (lib.limits, lib.banner, lib.motto.value) == ([1, 2, 3], "callbacks", "call me")
    lib.visits.value = 10
    lib.visit(lambda *_: 0, 2)
    assert (lib.visits.value, hr.variable(lib, "visits")[0]) == (12, 12)
    lib.hook.value = lambda value: value * 3
    assert lib.run_hook(2) == 6
    with pytest.raises(AttributeError, match="does not export it"):
        lib.never_defined  # noqa: B018
    libm = installed("libm.so.6", "math.h")
    assert (math.pi, math.inf) == (libm.M_PI, libm.INFINITY)
