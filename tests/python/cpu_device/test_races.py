"""hr.RaceError: what it finds, and what it says."""

import re

import numpy as np
import pytest

import cpu_kernels
import handrail as hr
from cpu_kernels import numbers, zeros

PARTY = re.compile(r"thread \((\d+), 0, 0\) of block \((\d+), 0, 0\) (.*) it at (.*)")


@pytest.fixture
def mod():
    return cpu_kernels.load("races")


def line(comment):
    return cpu_kernels.line("races", comment)


def message(kernel, *arguments):
    with pytest.raises(hr.RaceError) as caught:
        kernel(*arguments)
    return str(caught.value)


def floats():
    return np.arange(1, 129, dtype=np.float32)


@pytest.mark.parametrize(
    ("kernel", "variable", "earlier", "later"),
    [
        ("read_before_write", "tile[32]", (31, "read", "reverses"), (32, "wrote", "fills")),
        ("read_after_write", "halves[0]", (0, "wrote", "narrows"), (32, "read", "widens")),
        ("write_after_read", "tile[0]", (0, "wrote", "refills"), (32, "read", "swaps")),
        ("two_writes", "winner", (0, "wrote", "competes"), (1, "wrote", "competes")),
        ("unsynchronised_warp", "tile[16]", (16, "wrote", "shares"), (0, "read", "crosses")),
        ("unfinished_count", "total", (0, "read", "reports"), (1, "atomically changed", "adds")),
        ("unstarted_count", "count", (0, "wrote", "clears"), (1, "atomically changed", "counts")),
        ("through_a_pointer", "tile[0]", (0, "wrote", "puts"), (1, "wrote", "puts")),
    ],
)
def test_a_race_names_the_variable_and_both_threads_and_lines(
    mod, kernel, variable, earlier, later
):
    said = message(getattr(mod, kernel).configure(grid=1, block=64, shared=128), floats(), floats())
    assert f"race on {variable}, in shared memory" in said
    expected = [(str(thread), "0", deed, line(at)) for thread, deed, at in (earlier, later)]
    assert PARTY.findall(said) == expected


def test_a_race_inside_cub_names_the_users_lines():
    said = message(cpu_kernels.load("primitives").reused_too_soon[1, 96], numbers(96), zeros(1))
    lines = {cpu_kernels.line("primitives", each) for each in ("first", "second")}
    assert "race on storage[" in said
    assert [party[-1] in lines for party in PARTY.findall(said)] == [True, True]


def test_what_an_earlier_block_left_counts_as_unwritten(mod):
    said = message(mod.unwritten[2, 64], floats(), floats())
    assert f"(54, 0, 0) of block (1, 0, 0) read tile[9] at {line('trusts')}, which nothing" in said


def test_an_unwritten_scalar_is_found_where_it_is_used(mod):
    mod.unwritten_scalar[1, 9](floats(), floats())
    said = message(mod.unwritten_scalar[1, 64], floats(), floats())
    assert f"(9, 0, 0) of block (0, 0, 0) read scale at {line('scales')}" in said


@pytest.mark.parametrize(
    ("kernel", "place", "obstacle"),
    [
        ("last_barrier", "strands", "thread (16, 0, 0) has ended"),
        ("uneven_loop", "laps", "thread (36, 0, 0) has ended"),
        ("two_barriers", "one", f"thread (32, 0, 0) waits at {line('other')}"),
        ("missed_shuffle", "gathers", f"thread (0, 0, 0) waits at {line('shuffles')}"),
        ("too_many", "expects", "too few threads arrive"),
    ],
)
def test_a_barrier_that_some_threads_never_reach(mod, kernel, place, obstacle):
    arguments = [] if kernel in ("last_barrier", "too_many") else [floats()]
    said = message(getattr(mod, kernel)[3, 64], *arguments)
    assert f"of block (0, 0, 0) waits at the barrier at {line(place)}, but {obstacle}" in said


def test_an_overrun_comes_before_the_race_that_it_causes(mod):
    mod.reverse_and_wait[1, 64](floats(), floats())
    with pytest.raises(hr.BoundsError, match=r"read x\[63\]"):
        mod.reverse_and_wait[1, 64](floats()[:63], floats())


def test_a_race_tells_of_barriers_that_met_from_two_places(mod):
    mod.crossed_rounds[1, 64](floats(), 64, 2)
    said = message(mod.crossed_rounds[1, 64], floats(), 32, 2)
    assert f"waited at {line('sometimes')} while others waited at {line('always')}" in said


def test_checked_mode_finds_races_on_global_memory(mod):
    mod.shift[2, 64](floats(), 128)
    with hr.checked():
        within = message(mod.shift[2, 64], floats(), 128)
        between = message(mod.plain_sum[2, 64])
    assert "race on x[1], in global memory" in within
    at = line("shifts")
    assert PARTY.findall(within) == [("0", "0", "read", at), ("1", "0", "wrote", at)]
    assert "race on total, in global memory" in between
    assert [party[:3] for party in PARTY.findall(between)] == [
        ("0", "0", "wrote"),
        ("0", "1", "read"),
    ]


def test_neighbouring_bytes_and_equal_writes_do_not_race(mod):
    values, flag = np.zeros(99 * 51, np.int8), zeros(1)
    with hr.checked():
        mod.neighbours[99, 51](values, flag)
    assert np.all(values == 1)
    assert flag == 1
