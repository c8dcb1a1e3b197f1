"""Threads that work together on the CPU get the right results, and no false alarm."""

import contextlib

import numpy as np
import pytest

import cpu_kernels
import handrail as hr
from cpu_kernels import numbers, zeros


@pytest.fixture(autouse=True, params=[contextlib.nullcontext, hr.checked])
def _mode(request):
    with request.param():
        yield


@pytest.fixture
def mod():
    return cpu_kernels.load("together")


def run(kernel, x, shape, *more):
    y = zeros(*np.atleast_1d(shape))
    kernel(x, y, *more)
    return y


def mask(lanes):
    return np.packbits(lanes, bitorder="little").view(np.int32)[0]


def test_static_and_dynamic_shared_memory(mod):
    x = numbers(50 * 77)
    y = run(mod.reverse.configure(grid=50, block=77, shared=4 * 77), x, (50, 77))
    assert np.array_equal(y, x.reshape(50, 77)[:, ::-1])


def test_too_little_dynamic_shared_memory_is_caught(mod):
    with pytest.raises(hr.BoundsError):
        run(mod.reverse.configure(grid=1, block=77, shared=4 * 76), numbers(77), 77)


def test_barriers_count_votes(mod):
    x = numbers(100)
    assert np.all(run(mod.tallies[1, 100], x, (100, 3)) == [np.sum(x % 3 == 0), 1, 2])


def test_named_barriers_pair_two_warps(mod):
    x = numbers(128)
    y = run(mod.producer_and_consumer[1, 96], x, (4, 32))
    assert np.array_equal(y, x.reshape(4, 32)[:, ::-1])


def test_a_barrier_does_not_wait_for_threads_that_returned(mod):
    x = numbers(128)
    assert np.array_equal(run(mod.early_return[1, 128], x, 40, 40), x[:40][::-1])


def test_shuffles_votes_matches_and_reductions(mod):
    x, lane = numbers(32), np.arange(32)
    expected = [
        x[5],
        x[lane // 8 * 8 + 3],
        x[np.where(lane % 16 < 3, lane, lane - 3)],
        x[np.where(lane > 28, lane, lane + 3)],
        x[lane ^ 9],
        mask(x % 2),
        5,
        [mask(x % 4 == each % 4) for each in x],
        0,
        x.sum(),
        x.min() - 500,
        np.bitwise_xor.reduce(x.reshape(2, 16), axis=1).repeat(16),
        np.where(x % 3 == 0, mask(x % 3 == 0), 0),
        -1,
    ]
    y = run(mod.warp_operations[1, 32], x, (len(expected), 32))
    assert y.tolist() == [np.broadcast_to(each, 32).tolist() for each in expected]


def test_lanes_may_meet_at_different_instructions(mod):
    x, lane = numbers(32), np.arange(32)
    y = run(mod.shuffles_in_two_branches[1, 32], x, 32)
    assert np.array_equal(y, x[lane ^ 1] * np.where(lane % 2, 2, -1))


def test_a_warp_makes_volatile_accesses_in_step(mod):
    x = numbers(64)
    assert run(mod.volatile_sum[1, 64], x, 2).tolist() == [x.sum(), x[31]]


def test_parts_of_a_warp_synchronise_and_equal_writes_do_not_race(mod):
    x = numbers(32)
    assert np.array_equal(run(mod.synchronised_halves[1, 32], x, 32), x[::-1] + 8)


def test_atomics_in_shared_memory(mod):
    x = numbers(20 * 96)
    assert run(mod.histogram[20, 96], x, 9).tolist() == [*np.bincount(x % 8), x.max()]


def test_a_lock_orders_plain_accesses(mod):
    x = numbers(96)
    assert run(mod.locked_sum[1, 96], x, 1) == x.sum()


def test_threads_may_wait_for_later_lanes_warps_and_blocks(mod):
    assert np.array_equal(run(mod.relay[9, 40], zeros(360), 360), np.arange(360, 0, -1))


def test_the_last_block_may_read_what_the_others_wrote(mod):
    x, y = numbers(50), zeros(1)
    mod.last_block_adds[50, 1](x, zeros(50), np.zeros(1, np.uint32), y)
    assert y == x.sum()


def test_a_whole_grid_synchronises(mod):
    x = numbers(70 * 64)
    assert np.array_equal(run(mod.whole_grid[70, 64], x.copy(), x.size), x[::-1] + 3)


def test_cooperative_groups(mod):
    x = numbers(128)
    y, odd = run(mod.groups[1, 128], x, (4, 128)), x % 2
    assert np.array_equal(y[0], x.reshape(-1, 8).sum(1).repeat(8))
    assert np.array_equal(y[1], x.reshape(-1, 8).cumsum(1).ravel())
    assert np.array_equal(y[2], x.reshape(-1, 64).max(1).repeat(64))
    assert np.array_equal(y[3], (x * odd).reshape(-1, 32).sum(1).repeat(32) * odd)


def test_an_asynchronous_copy_lands_only_when_it_is_awaited(mod):
    x = numbers(256)
    y = run(mod.pipelined[1, 32], x, (2, 32, 4), 0)
    assert np.array_equal(y, x.reshape(2, 32, 4)[:, ::-1] * [1, 1, 1, 0])
    with pytest.raises(hr.RaceError, match=r"stages.* nothing has written"):
        run(mod.pipelined[1, 32], x, 256, 1)


def test_an_mbarrier_awaits_copies_and_threads(mod):
    x = numbers(128)
    y = run(mod.copied_with_a_barrier[1, 128], x, 128)
    assert np.array_equal(y, x[::-1][np.arange(128) ^ 64] + 1)


def test_a_load_that_the_source_does_not_make_is_no_alarm(mod):
    x = numbers(128)
    assert np.all(run(mod.unused_loads[1, 64], x, 64, 0) == 3 * x[0])
    assert np.all(run(mod.unused_loads[1, 64], x, 64, 1) == x[1])


@pytest.mark.parametrize("n", [3, 70])
def test_of_an_unrolled_loops_loads_only_the_chosen_are_checked(mod, n):
    x = numbers(100)
    x[99] = n
    assert np.all(run(mod.partial_sum[1, 80], x, 80, n) == x[:n].sum())
    with pytest.raises(hr.RaceError, match=rf"values\[{n - 1}\]"):
        run(mod.partial_sum[1, 80], x, 80, n - 1)


def test_a_value_that_was_read_under_a_lock_may_be_used_after_it(mod):
    y = zeros(96)
    mod.tickets[1, 96](y)
    assert len(set(y)) == 96


def test_cub_reduces_and_scans():
    x = numbers(96)
    y = run(cpu_kernels.load("primitives").sums[1, 96], x, 112, 70)
    assert y.tolist() == [*x.cumsum(), *x[:12].cumsum(), *x.reshape(3, 32).sum(1), x[:70].sum()]


def test_cub_sorts():
    x, up, down = numbers(101), zeros(101), zeros(101)
    cpu_kernels.load("primitives").sorts[1, 64](x, up, down, 101)
    assert up.tolist() == down[::-1].tolist() == sorted(x)
