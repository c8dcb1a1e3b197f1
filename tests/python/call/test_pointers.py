"""What a call may have written, the fields of a cell, and pointers that outlive their call."""

import copy
import gc
import json
import weakref

import numpy as np
import pytest

import handrail as hr
from loading import SOURCES


@pytest.fixture(scope="module")
def mod():
    return hr.load(SOURCES / "pointers.c")


@pytest.fixture
def tensors():
    torch = pytest.importorskip("torch")
    return [torch.ones(4, dtype=torch.float64) for _ in range(3)]


def refused(match):
    return pytest.raises(hr.ArgumentError, match=match)


def versions(tensors):
    return [each._version for each in tensors]


def pair_of(a, b, scale=None):
    return {"from": (a, 1), "to": (b, 1), "scale": scale, "grid": [[1, 2], [3, 4]]}


def reuse_memory(mod):
    """Overwrites the stack, and whatever small blocks have been freed."""
    gc.collect()
    return [(mod.advance([-1] * n, 0), bytes(8 * n), np.full(n, -1.0)) for n in range(1, 30)]


def test_a_backward_pass_notices_a_write(mod, tensors):
    saved, weight, _ = tensors
    loss = (weight.requires_grad_() * saved).sum()
    mod.fill(saved[1:], 1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda m, a, b, c: m.fill(hr.strided(a[::2]), 1), [1, 0, 0]),
        (lambda m, a, b, c: m.first(a), [0, 0, 0]),
        (lambda m, a, b, c: m.fill_rows([a, np.ones(1), c], 3), [1, 0, 1]),
        (lambda m, a, b, c: m.fill_rows(m.new("double *", b), 1), [0, 1, 0]),
        (lambda m, a, b, c: m.fill(m.new("void *", b), 1), [0, 1, 0]),
        (lambda m, a, b, c: m.first(m.new("double *", b)), [0, 0, 0]),
        (lambda m, a, b, c: m.fill(m.advance(a, 2), 1), [1, 0, 0]),
        (lambda m, a, b, c: m.fill_buffer((a, 1)), [1, 0, 0]),
        (lambda m, a, b, c: m.copy_pair(pair_of(a, b, c)), [1, 1, 0]),
        (lambda m, a, b, c: m.copy_pair(m.new("Pair", pair_of(a, b, c))), [1, 1, 0]),
        (lambda m, a, b, c: m.fill.declare(reads=["data"])(a, 0), [0, 0, 0]),
        (lambda m, a, b, c: m.fill.declare(writes=["data"])(a, 1), [1, 0, 0]),
        (lambda m, a, b, c: m.first.declare(writes=["data"])(a), [1, 0, 0]),
        (lambda m, a, b, c: m.fill_rows.declare(reads=["rows"])([a, b], 0), [0, 0, 0]),
        (lambda m, a, b, c: m.fill_buffer.declare(reads=["buffer"])((a, 0)), [0, 0, 0]),
        (lambda m, a, b, c: m.copy_pair.declare(reads=["pair"])(pair_of(a, b)), [1, 1, 0]),
    ],
)
def test_what_may_be_written_gets_a_new_version(mod, tensors, call, expected):
    call(mod, *tensors)
    assert versions(tensors) == expected


def test_fields_can_be_declared(mod, tensors):
    copy_pair = mod.copy_pair.declare(reads=["pair.from"], writes=["pair.scale"])
    copy_pair(pair_of(*tensors))
    copy_pair(mod.new("Pair", pair_of(*tensors)))
    assert versions(tensors) == [0, 2, 2]
    frozen = np.frombuffer(bytes(8))
    copy_pair(pair_of(frozen, np.ones(1)))
    with refused("data is read-only.*it is written"):
        mod.first.declare(writes=["data"])(frozen)
    with refused("pair.grid, which is not a pointer"):
        mod.copy_pair.declare(reads=["pair.grid"])


def test_versions_after_moved_pointers_linked_cells_and_failures(mod, tensors):
    a, b, c = tensors
    buffer = mod.new("Buffer", (a, 4))
    mod.push(buffer, 2)
    mod.push(buffer, 3)
    assert (a.tolist(), a._version) == ([2, 3, 1, 1], 2)
    head = mod.new("Node", (None, np.ones(1)))
    head.value["next"] = mod.new("Node", (head, b))
    mod.fill_nodes(head, 3)
    assert (b[0], b._version) == (7, 1)
    with refused("n is"):
        mod.fill(c, 0.5)
    with pytest.raises(hr.MemoryFault):
        mod.fill_and_fault(c, None)
    assert c._version == 1


def test_parameters_and_inference_tensors_in_one_call(mod, tensors):
    import torch

    parameter = torch.nn.Parameter(tensors[0])
    with torch.inference_mode():
        made = torch.ones(1, dtype=torch.float64)
        mod.fill_rows([parameter, made, tensors[1]], 3)
    assert (made.item(), versions([parameter, tensors[1]])) == (7, [1, 1])


def test_a_tensor_that_left_inference_mode_without_a_version(mod, tensors):
    import torch

    with torch.inference_mode():
        made = torch.ones(1, dtype=torch.float64)
    made.data = torch.ones(1, dtype=torch.float64)  # as Module.to does
    assert not made.is_inference()
    mod.fill_rows([made, *tensors[:2]], 3)
    assert (made.item(), versions(tensors[:2])) == (7, [1, 1])


@pytest.mark.gpu
def test_a_kernel_raises_the_versions_of_its_outputs():
    torch = pytest.importorskip("torch")
    source = "__global__ void copy(const float *x, float *y) { y[threadIdx.x] = x[threadIdx.x]; }"
    x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    before = versions([x, y])
    hr.load(source=source).copy[1, 4](x, y)
    assert (y.tolist(), versions([x, y])) == ([1] * 4, [before[0], before[1] + 1])


def test_a_value_that_is_read_and_assigned_keeps_its_arrays(mod):
    data = np.zeros(4)
    alive, cell = weakref.ref(data), mod.new("Buffer", (data, 1))
    del data
    for n in (2, 3):
        cell.value = {**cell.value, "n": n}
        mod.push(cell, n)
    other = mod.new("Buffer", cell.value | {"n": 1})
    del cell
    gc.collect()
    mod.fill_buffer(other)
    assert alive().tolist() == [2, 3, 7, 0]
    other.value["data"] = None
    assert alive() is None


def test_arrays_follow_pointers_that_c_has_swapped(mod):
    pair = mod.new("Pair", pair_of(np.full(1, 2.0), np.full(1, 3.0)))
    mod.swap(pair)
    pair.value["from"] = (np.zeros(1), 1)
    _ = reuse_memory(mod)
    assert mod.first(pair.value["to"]["data"]) == 2


def test_fields_are_set_one_at_a_time(mod):
    cell, data = mod.new("Pair"), np.zeros(2)
    earlier = cell.value
    cell.value["to"]["data"] = data
    cell.value["to"]["n"] += 2
    cell.value["grid"][1][-1] = 9
    cell.value["grid"][0][:] = (2, 1)
    cell.value["grid"][0].sort()
    cell.value["from"].update(n=5)
    cell.value["scale"] = np.zeros(1)
    cell.value["scale"].value = np.full(1, 4.0)
    earlier["grid"][1][0] = 8
    mod.fill_buffer(cell.value["to"])
    assert data.tolist() == [7, 7]
    assert mod.first(cell.value["scale"]) == 4
    assert (cell.value["grid"], cell.value["from"]) == ([[1, 2], [8, 9]], {"data": None, "n": 5})
    assert earlier["grid"] == [[0, 0], [8, 0]]


def test_a_refused_change_changes_nothing(mod):
    cell = mod.new("Pair", pair_of(None, None))
    before = copy.deepcopy(cell.value)
    for change, match in [
        (lambda: cell.value["to"].update(n=3, data=np.ones(1, "i4")), r"value\.to\.data has dtype"),
        (lambda: cell.value["grid"][1].__setitem__(0, 0.5), r"value\.grid\[1\]\[0\] is the float"),
        (lambda: cell.value.update(size=1), "no field size"),
        (lambda: cell.value.pop("to"), "layout is fixed"),
        (lambda: cell.value["grid"].append([5, 6]), "layout is fixed"),
        (lambda: cell.value["grid"].__setitem__(slice(1), []), "layout is fixed"),
    ]:
        with refused(match):
            change()
    cell.value.copy()["to"]["n"] = 9
    assert json.loads(json.dumps(cell.value)) == before


def test_cells_that_point_to_each_other_are_freed(mod):
    data = np.ones(1)
    alive, node = weakref.ref(data), mod.new("Node", (None, data))
    node.value["next"] = node
    del data, node
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("make", [list, np.array])
def test_returned_pointers_keep_their_temporaries(mod, make):
    pointer = mod.advance(mod.advance(make([1.0, 2.0, 3.0]), 3), -1)
    buffer = mod.tail(make([4.0, 5.0]), 2)
    _ = reuse_memory(mod)
    assert (mod.first(pointer), mod.first(buffer["data"])) == (3, 5)


def test_pointers_into_text(mod):
    end = mod.new("char *")
    assert mod.parse("12 34 left", end) == 12
    word = mod.second_word([("one",), ("two and three",)])
    _ = reuse_memory(mod)
    assert mod.parse(end, end) == 34
    _ = reuse_memory(mod)
    assert (mod.text_of(end), mod.spell(word)) == (" left", "two and three")


def test_an_out_parameter_lets_go_of_its_last_pointee(mod):
    end, text = mod.new("char *"), np.frombuffer(b"1 \0", np.int8)
    alive = weakref.ref(text)
    mod.parse(text, end)
    del text
    assert alive() is not None
    mod.parse("2", end)
    assert alive() is None


def test_a_pointer_into_a_resized_array_is_refused(mod, tensors):
    pointer = mod.advance(tensors[0], 1)
    tensors[0].resize_(1 << 20)
    with refused("data points into an array that has been resized"):
        mod.first(pointer)
