"""What the checks catch, what they say, and what they let pass."""

import re

import numpy as np
import pytest

import handrail as hr
import loading
import places

LINES = (loading.SOURCES / "overruns.cu").read_text().splitlines()


def line(comment):
    return f"overruns.cu:{next(at for at, x in enumerate(LINES, 1) if x.endswith(f'// {comment}'))}"


def raises(text, kind=hr.BoundsError):
    return pytest.raises(kind, match=re.escape(text).replace(r"\.\.\.", ".*"))


def test_a_write_into_the_next_array_never_lands(place, overruns):
    y, neighbour, whole = place.in_a_row(np.zeros(129, np.float32), np.zeros(200, np.float32))
    said = (
        f"fill wrote y[129] at {line('fill')}, but y has 129 elements.\nIt was thread 1 of block 1."
    )
    with raises(said):
        place.run(overruns.fill[2, 128], y)
    assert place.get(y).all()
    assert not place.get(neighbour).any()
    assert (place.get(whole)[: places.GUARD] == 77).all()


@pytest.mark.parametrize("index", [-1, 3, 2**40, -(2**50)])
def test_a_wild_index_leaves_the_device_usable(place, overruns, index):
    y = place.zeros(3)
    with raises(f"poke wrote y[{index}]"):
        place.run(overruns.poke[1, 1], y, index)
    place.run(overruns.poke[1, 1], y, 2)
    assert place.get(y).tolist() == [0, 0, 1]


def test_a_matmul_with_no_test_of_its_bounds(place, overruns):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, each).astype(np.float32) for each in (20 * 9, 9 * 32))
    *arrays, after, _ = place.in_a_row(a, b, np.zeros(640, np.float32), np.zeros(400, np.float32))
    with raises(f"matmul read a[180] at {line('matmul')}, but a has 180 elements"):
        place.run(overruns.matmul[(2, 2), (16, 16)], arrays[2], *arrays[:2], 9, 32)
    assert (place.get(arrays[2]).reshape(20, 32) == a.reshape(20, 9) @ b.reshape(9, 32)).all()
    assert not place.get(after).any()


@pytest.mark.parametrize("n", [101, 104, 1000, 2**31 - 1])
def test_a_loop_is_blamed_where_it_leaves_the_array(place, overruns, n):
    with raises('total read x[100] at ...\n...\n...bounds="writes"'):
        place.run(overruns.total[1, 1], place.zeros(1), place.zeros(100), n)


def test_a_counter_that_never_passes_its_limit(place, overruns):
    y, neighbour, _ = place.in_a_row(np.zeros(8, np.float32), np.zeros(8, np.float32))
    with raises("up_to wrote y[..."):
        place.run(overruns.up_to[1, 1], y, 2**32 - 1)
    assert not place.get(neighbour).any()


def test_a_counter_that_overflows_past_its_limit():
    hop = hr.load(loading.SOURCES / "overruns.cu", device="cpu").hop[1, 1]
    y = np.zeros(2**31 - 1, np.int8)  # only the pages that are written take memory
    hop(y, 2**31 - 2**24)
    assert y[:: 2**24].tolist() == [1] * 127 + [0]
    with raises("hop wrote y[..."):
        hop(y, y.size)


def test_null_and_empty_arrays(place, overruns):
    with raises("poke wrote y[1000000] at ..., but y is NULL"):
        place.run(overruns.poke[1, 1], None, 10**6)
    with raises("poke wrote y[0]"):
        place.run(overruns.poke[1, 1], place.zeros(0), 0)
    place.run(overruns.total[1, 1], place.zeros(1), None, 0)


def test_an_atomic_with_an_index_from_memory(place, overruns):
    bins = place.zeros(4, np.int32)
    with raises("count wrote bins[4] at ...\nIt was thread 2 "):
        place.run(overruns.count[1, 4], bins, place.put(np.int32([3, 3, 4, 7])))
    assert place.get(bins).tolist() == [0, 0, 0, 2]


def test_an_atomic_on_a_byte_may_take_the_word_around_it(place, overruns):
    whole = place.zeros(16, np.uint8)
    place.run(overruns.add_byte[1, 1], whole[1:6], 4)
    place.run(overruns.add_byte[1, 1], whole[1:6], 0)
    assert place.get(whole)[:7].tolist() == [0, 1, 0, 0, 0, 1, 0]
    with raises("add_byte wrote bytes["):
        place.run(overruns.add_byte[1, 1], whole[1:6], 7)


def test_alignment(place, overruns):
    y = place.zeros(14)
    for array, index in [(y, 1), (y[1:], 0)]:
        with raises(
            "vector wrote 16 bytes of y at ..., at an address that is not a multiple of 16"
        ):
            place.run(overruns.vector[1, 1], array, index)
    with raises("vector wrote y[14]"):
        place.run(overruns.vector[1, 1], y, 12)
    assert not place.get(y).any()
    place.run(overruns.vector[1, 1], y[1:], 3)
    assert place.get(y)[4:8].tolist() == [1, 2, 3, 4]


def test_shared_memory(place, overruns):
    y = place.zeros(32)
    with raises("tile wrote values[32] at ..., but values has 32 elements in shared memory"):
        place.run(overruns.tile[1, 32], y, 1)
    for given, index in [(0, 0), (124, 31)]:
        with raises(f"values[{index}] at ..., but the launch gave it {given} bytes of dynamic"):
            place.run(overruns.dynamic.configure(1, 32, shared=given), y)
    place.run(overruns.dynamic.configure(1, 32, shared=128), y)
    assert place.get(y).tolist() == list(range(31, -1, -1))


def test_variables_and_local_arrays(place, overruns):
    with raises("globals wrote table[10] at ..., but table has 10 elements in device memory"):
        place.run(overruns.globals[1, 1], 10, 0)
    with raises("globals read weights[-1] at ..., but weights has 4 elements in constant memory"):
        place.run(overruns.globals[1, 1], 9, -1)
    with raises("local read local[8]"):
        place.run(overruns.local[1, 1], place.zeros(8), 8)


def test_the_math_librarys_tables_give_no_alarm(place, overruns):
    x = np.float32([1, 1e6, -1e20, 3e38])
    y = place.put(x)
    place.run(overruns.sine[1, 4], y)
    np.testing.assert_allclose(place.get(y), np.sin(x.astype(np.float64)), atol=1e-6)


def test_pointers_in_a_struct(place, overruns):
    *layers, out, _ = place.in_a_row(*(np.full(size, size, np.float32) for size in (2, 3, 4, 1)))
    scene = {"out": out, "count": 3, "layers": layers}
    place.run(overruns.layer[1, 1], scene, 1, 2)
    assert place.get(out)[0] == 3
    with raises("layer read s.layers[1][3] at ..., but s.layers[1] has 3 elements"):
        place.run(overruns.layer[1, 1], scene, 1, 3)


def test_a_choice_of_pointers(place, overruns):
    a, b, _ = place.in_a_row(np.zeros(2, np.float32), np.zeros(5, np.float32))
    place.run(overruns.choose[1, 1], a, b, 0, 4)
    with raises("choose wrote a[4] at ..., but a has 2 elements"):
        place.run(overruns.choose[1, 1], a, b, 1, 4)
    place.run(overruns.either_space[1, 1], a, 1, 3)
    with raises("either_space wrote y[3]"):
        place.run(overruns.either_space[1, 1], a, 0, 3)


def test_a_pointer_that_a_guarded_load_may_replace(place, overruns):
    y, other, short, _ = place.in_a_row(*(np.zeros(size, np.float32) for size in (4, 8, 2)))
    place.run(overruns.reloaded[1, 1], y, [other], 0, 1)
    place.run(overruns.reloaded[1, 1], y, [other], 1, 5)
    with raises("reloaded wrote y[7] at ..., but y has 4 elements"):
        place.run(overruns.reloaded[1, 1], y, [other], 0, 5)
    with raises("reloaded wrote list[0][2] at ..., but list[0] has 2 elements"):
        place.run(overruns.reloaded[1, 1], y, [short], 1, 0)
    assert [np.flatnonzero(place.get(x)).tolist() for x in (y, other)] == [[3], [2]]


def test_a_pointer_that_a_guarded_sum_may_replace(place, overruns):
    y, other, _ = place.in_a_row(np.zeros(4, np.float32), np.zeros(8, np.float32))
    place.run(overruns.moved[1, 1], y, other, 1, 5)
    with raises("moved wrote y[7] at ..., but y has 4 elements"):
        place.run(overruns.moved[1, 1], y, other, 0, 5)
    with raises("moved wrote other[3] at ..., but other has 3 elements"):
        place.run(overruns.moved[1, 1], y, other[:3], 1, 0)
    assert [np.flatnonzero(place.get(x)).tolist() for x in (y, other)] == [[], [3]]


def test_a_register_that_either_of_two_guards_writes(place, overruns):
    a, b, _ = place.in_a_row(np.zeros(2, np.float32), np.zeros(5, np.float32))
    with raises("either_sum wrote a[4] at ..., but a has 2 elements"):
        place.run(overruns.either_sum[1, 1], a, b, 1, 16)
    with raises("either_sum wrote b[5] at ..., but b has 5 elements"):
        place.run(overruns.either_sum[1, 1], a, b, 0, 20)
    place.run(overruns.either_sum[1, 1], a, b, 0, 16)
    index = place.put(np.int64([12]))
    place.run(overruns.index_or_zero[1, 1], [a], index, 0)
    with raises("index_or_zero wrote list[0][3] at ..., but list[0] has 2 elements"):
        place.run(overruns.index_or_zero[1, 1], [a], index, 1)
    assert [np.flatnonzero(place.get(x)).tolist() for x in (a, b)] == [[0], [4]]


def test_a_null_that_is_no_argument_takes_nothing_from_an_earlier_report(place, overruns):
    y = place.zeros(4)
    with raises("last_or_null wrote y[4]"):
        place.run(overruns.last_or_null[1, 1], y, 4, 1)
    with raises("last_or_null wrote pointer[1] at ..., but pointer is NULL"):
        place.run(overruns.last_or_null[1, 1], y, 0, 1)


def test_calls_results_and_recursion(place, overruns):
    y, x, _ = place.in_a_row(np.zeros(2, np.float32), np.ones(6, np.float32))
    place.run(overruns.calls[1, 1], y, x, 1, 5)
    assert place.get(y).tolist() == [0, 8]
    with raises("calls wrote y[2]"):
        place.run(overruns.calls[1, 1], y, x, 2, 5)
    if place.device == "cuda":  # Larger frames might not fit in its stack.
        assert "a call of _Z5depth" in overruns.calls.info.unchecked[0]
        return
    with raises(f"calls read x[6] at {line('depth')}"):
        place.run(overruns.calls[1, 1], y, x, 0, 7)


@pytest.mark.parametrize("count", [3, 40])
def test_a_list_of_arrays(place, overruns, count):
    *rows, whole = place.in_a_row(*np.zeros((count, 8), np.float32))
    place.run(overruns.rows[1, 1], rows, 1, 7)
    for index in (8, -1):
        with raises(f"rows wrote list[1][{index}] at ..., but list[1] has 8 elements"):
            place.run(overruns.rows[1, 1], rows, 1, index)
    with raises("is NULL"):
        place.run(overruns.rows[1, 1], [*rows, None], count, 2**30)
    assert np.flatnonzero(place.get(whole) == 1).tolist() == [places.GUARD + 15]


def test_what_cannot_be_followed_runs_as_it_did(place, overruns):
    y = place.zeros(8)
    address = y.ctypes.data if place.device == "cpu" else loading.address(y)
    place.run(overruns.by_address[1, 1], place.put(np.int64([address])), y[:1], 5)
    place.run(overruns.rebuilt[1, 1], address >> 32, address & 0xFFFFFFFF, 0)
    place.run(overruns.poke[1, 1], hr.address(address), 7)
    assert place.get(y).tolist() == [1, 0, 0, 0, 0, 0, 0, 1]
    unknown = f"{line('rebuilt')}: a write through a pointer of unknown origin"
    assert overruns.rebuilt.info.unchecked == (unknown,)
    assert overruns.matmul.info.unchecked == ()


def test_pointer_arithmetic(place, overruns):
    x, y, _ = place.in_a_row(np.arange(6, dtype=np.float32), np.zeros(5, np.float32))
    place.run(overruns.between[1, 1], y, x, x[5:])
    place.run(overruns.bytes_apart[1, 1], y, 0)
    assert place.get(y).tolist() == [1, 1, 2, 3, 4]
    with raises("bytes_apart wrote y[5]"):
        place.run(overruns.bytes_apart[1, 1], y, 20)


def test_a_distance_between_pointers_is_not_a_pointer(place, overruns):
    x, y = place.put(np.int8([1, 2, 3, 4])), place.zeros(4, np.int8)
    place.run(overruns.mirrored[1, 1], [y], x, x[2:])
    assert overruns.mirrored.info.writes == ("to",)
    place.run(overruns.backwards[1, 1], [y, x, x[3:]])
    assert place.get(y).tolist() == [0, 2, 3, 7]


def test_an_offset_from_a_rebuilt_address_is_not_the_pointer(place, overruns):
    y = place.zeros(1, np.int8)
    address = y.ctypes.data if place.device == "cpu" else loading.address(y)
    tagged, halves = np.uint64([address | 5 << 48]), np.uint64([address]).view(np.uint32)
    place.run(overruns.unpacked[1, 1], *map(place.put, (tagged, halves, np.int64([0, 0]))))
    assert place.get(y)[0] == 3
    assert overruns.scaled.info.writes == ("y",)


def test_an_unsigned_counter_that_steps_over_zero(place, overruns):
    y, whole = place.in_a_row(np.zeros(8, np.float32))
    with raises("past_zero wrote y[-1]"):
        place.run(overruns.past_zero[1, 1], y, 7)
    assert (place.get(whole)[: places.GUARD] == 77).all()


def test_a_thread_that_has_failed_ends(place, overruns):
    with raises("awaited wrote y[1]"):
        place.run(overruns.awaited[1, 64], place.zeros(1), place.zeros(1, np.int32), 1)
    with raises("search read x[50]"):
        place.run(overruns.search[1, 1], place.zeros(1, np.int32), place.zeros(50, np.int32), 1)
    with raises("count_down wrote y[42949672"):
        place.run(overruns.count_down[1, 1], place.zeros(4), 4)
    with raises("hand_over wrote y[1]"):
        place.run(overruns.hand_over[2, 1], place.zeros(1), place.zeros(1, np.int32), 1)


def test_an_index_that_wraps_round_into_the_array(place, overruns):
    """Its first value and its last are both 0."""
    y = place.zeros(4)
    with raises("steps "):
        place.run(overruns.steps[1, 1], y, 2**28, 34)
    place.run(overruns.steps[1, 1], y, 0, 34)


def test_a_failed_assertion_leaves_the_device_usable(place, overruns):
    said = f"positive failed the assertion `x[...] > 0` at {line('positive')}.\nIt was thread 2"
    with raises(said, hr.DeviceError):
        place.run(overruns.positive[1, 4], place.put(np.int32([1, 1, 0, 0])))
    place.run(overruns.positive[1, 2], place.put(np.int32([1, 1])))


def test_wmma(place, overruns):
    a, b = place.put(np.ones(15 * 32 + 16, np.float16)), place.put(np.ones(256, np.float16))
    c = place.zeros(256)
    place.run(overruns.tiles[1, 32], c, a, b, 32)
    assert (place.get(c) == 16).all()
    with raises("tiles read a[495]"):
        place.run(overruns.tiles[1, 32], c, a[:-1], b, 32)
    with raises("tiles wrote c[255]"):
        place.run(overruns.tiles[1, 32], c[:-1], a, b, 32)


def test_accesses_with_conditions_of_their_own(place, overruns):
    x, y = place.put(np.arange(1, 9, dtype=np.float32)), place.zeros(32)
    place.run(overruns.staged[1, 32], y, x, 2)
    assert place.get(y)[:3].tolist() == [1, 5, 0]
    with raises("staged read x[8]"):
        place.run(overruns.staged[1, 32], y, x, 3)
    place.run(overruns.guarded[1, 32], y, x, 8)
    assert place.get(y)[7:9].tolist() == [8, 9]
    with raises("guarded read x[8]"):
        place.run(overruns.guarded[1, 32], y, x, 9)


def test_a_later_instance_of_a_template(place, overruns):
    y = place.zeros(2, np.int16)
    place.run(overruns.globals[1, 1], 0, 2)
    place.run(overruns.set[1, 1], y, 1)
    assert place.get(y).tolist() == [0, 3]
    with raises("set<short> wrote y[2]"):
        place.run(overruns.set[1, 1], y, 2)


def test_checked_mode_gives_the_same_error(place, overruns):
    y = place.zeros(129)
    with hr.checked(), raises("fill wrote y[129]"):
        overruns.fill[2, 128](y)
    assert place.read(y).all()


def test_a_stray_in_an_inlined_function_names_its_caller(place):
    source = """__device__ float get(const float *p) { return *p; }
    __global__ void pick(float *y, const float *x) {
        y[0] = get(x);
        y[1] = get(x + 4);
    }"""
    y, x, *_ = place.in_a_row(np.zeros(2, np.float32), np.zeros(4, np.float32))
    with pytest.raises(hr.BoundsError, match=r"x\[4\] at source.cu:1 \(called from source.cu:4\),"):
        place.run(place.load(source=source).pick[1, 1], y, x)


def test_a_pointer_that_a_conditional_load_may_replace_keeps_its_array(place):
    source = """__global__ void either(float **rows, float *y, int row, int at) {
        float *p = y;
        if (rows) p = rows[row];
        p[at] = 1;
    }"""
    y = place.in_a_row(np.zeros(8, np.float32))[0]
    with pytest.raises(hr.BoundsError, match=r"wrote y\[9\]"):
        place.run(place.load(source=source).either[1, 1], None, y, 0, 9)
