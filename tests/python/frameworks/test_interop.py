"""The array protocols and their traps."""

import array
import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest

import driver
import handrail as hr
from backends import bfloat16

A = np.arange(6, dtype=np.float32).reshape(2, 3)
PRODUCT = (A @ A.T).tolist()


class Exporter:
    """Offers only DLPack, as of before max_version or after."""

    def __init__(self, inner, versioned=True):
        self.inner, self.versioned = inner, versioned

    def __dlpack_device__(self):
        return self.inner.__dlpack_device__()

    def __dlpack__(self, stream=None, **keywords):
        if keywords and not self.versioned:
            raise TypeError("unexpected keyword")
        return self.inner.__dlpack__(stream=stream, **keywords)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def tensor(request, torch):
    return torch.tensor(A, device=request.param)


def test_import_loads_no_framework_and_no_cuda(run_python):
    printed = run_python("""
        import sys, handrail
        print({"numpy", "torch", "cupy", "jax"} & set(sys.modules))
        print("libcuda" in open("/proc/self/maps").read())
    """)
    assert printed.split() == ["set()", "False"]


def test_small_host_work_never_starts_cuda(run_python):
    printed = run_python("""
        import numpy as np, handrail as hr
        a = np.ones((500, 500), np.float32)
        hr.view(hr.matmul(a, a))[0, 0], hr.rgb_gradient(a[..., None]), hr.release_workspace()
        print("libcuda" in open("/proc/self/maps").read())
    """)
    assert printed.strip() == "False"


def test_plain_buffers():
    vector = array.array("f", [1, 10, 100])
    matrix = ((ctypes.c_float * 3) * 2).from_buffer_copy(A)
    assert hr.matmul(matrix, vector).tolist() == [210, 543]
    assert hr.matmul(memoryview(A), memoryview(vector)).tolist() == [210, 543]
    assert hr.matmul(b"\x01\x02", bytearray(b"\x03\x04")) == 11


@pytest.mark.parametrize("versioned", [True, False])
def test_dlpack_producers(versioned):
    out = np.zeros((2, 2), np.float32)
    hr.matmul(
        Exporter(A.copy(), versioned), Exporter(A.T.copy(), versioned), Exporter(out, versioned)
    )
    assert out.tolist() == PRODUCT


def test_dlpack_read_only_flag_and_failures():
    has_flag = np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    with pytest.raises(
        hr.ArgumentError, match="out is read-only" if has_flag else "out .*readonly"
    ):
        hr.matmul(A, A.T, Exporter(np.broadcast_to(np.float32(0), (2, 2))))
    with pytest.raises(hr.ArgumentError, match="a could not be exported through DLPack"):
        hr.matmul(Exporter(A.astype(">f4")), A.T)


def test_references_and_buffers_are_given_back():
    a, exported = A.copy(), bytearray(3)
    before = sys.getrefcount(a)
    for _ in range(20):
        hr.matmul(Exporter(a), exported)
        with pytest.raises(hr.ArgumentError):
            hr.matmul(a, exported, a)
    gc.collect()
    assert sys.getrefcount(a) == before
    exported.append(0)  # refused while a buffer is held


def test_numpy_oddities_are_read_and_refused_as_outputs():
    unaligned = np.frombuffer(bytearray(25), np.float32, offset=1).reshape(2, 3)
    field = np.zeros((2, 3), "u1, f4")["f1"]
    for odd, message in [
        (A.astype(">f4"), "byte order"),
        (unaligned, "not aligned"),
        (field, "not whole"),
    ]:
        odd[...] = A
        assert hr.matmul(odd, A.T).tolist() == PRODUCT
        with pytest.raises(hr.ArgumentError, match=message):
            hr.matmul(A, np.ones((3, 3), np.float32), odd)
        assert (odd == A).all()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.ma.masked_less(A, 1), "masked"),
        (A.astype(object), "Python objects"),
        (A.astype(np.longdouble), "unsupported dtype"),
        (A.astype("M8[s]"), "unsupported dtype"),
        ([[1.0]], "type list, not an array"),
        (2.0, "not an array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_usable_array(value, message):
    with pytest.raises(hr.ArgumentError, match=f"^b .*{message}"):
        hr.matmul(A.T, value)


def test_too_many_axes():
    pytest.importorskip("numpy", "2")  # NumPy 1 cannot make such an array
    with pytest.raises(hr.ArgumentError, match=r"^b .*33 axes"):
        hr.matmul(A.T, np.zeros((1,) * 33))


def test_memory_maps(tmp_path):
    np.save(tmp_path / "a.npy", A)
    out = np.lib.format.open_memmap(tmp_path / "c.npy", "w+", np.float32, (2, 2))
    hr.matmul(np.load(tmp_path / "a.npy", mmap_mode="r"), A.T, out)
    assert np.load(tmp_path / "c.npy").tolist() == PRODUCT


def test_the_result_takes_the_first_framework_and_any_frameworks_dtype(torch, jax):
    assert isinstance(hr.matmul(torch.tensor(A), A.T), torch.Tensor)
    assert isinstance(hr.matmul(A, torch.tensor(A.T)), np.ndarray)
    for dtype in (torch.bfloat16, jax.numpy.bfloat16, bfloat16, "bfloat16"):
        assert hr.matmul(A, A.T, dtype=dtype).dtype == bfloat16


def test_lazy_negation_and_conjugation(torch, tensor):
    z = torch.complex(tensor, tensor)
    negated = z.conj().imag
    assert negated.is_neg()
    assert (-hr.matmul(negated, tensor.T)).tolist() == PRODUCT
    assert torch.equal(hr.matmul(z.conj(), z.T), z.conj() @ z.T)
    with pytest.raises(hr.ArgumentError, match="out is lazily"):
        hr.matmul(z, z.T @ z, z.conj())


def test_the_graph_is_never_cut_silently(torch, tensor):
    tracked = tensor.clone().requires_grad_()
    with pytest.raises(hr.ArgumentError, match="a requires grad"):
        hr.gemm(tracked, tensor.T, tensor.new_empty(2, 2))
    with pytest.raises(hr.ArgumentError, match="out cannot be used"):
        hr.matmul(tracked, tensor.T, tensor.new_empty(2, 2))
    with pytest.raises(hr.ArgumentError, match="out requires grad"):
        hr.matmul(tensor, tensor.T @ tensor, tracked)
    with torch.autograd.forward_ad.dual_level():
        with pytest.raises(hr.ArgumentError, match="a requires grad"):
            hr.matmul(torch.autograd.forward_ad.make_dual(tensor, tensor), tensor.T)
        assert hr.matmul(tensor, tensor.T).tolist() == PRODUCT
    with torch.no_grad():
        assert hr.matmul(tracked, tensor.T).tolist() == PRODUCT

    class Gram(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return hr.matmul(x, x.T)

    assert Gram.apply(tracked).tolist() == PRODUCT


def test_a_write_fails_the_backward_that_saved_the_old_values(torch, tensor):
    for write in (
        lambda x: hr.matmul(tensor, tensor.T @ tensor, x),
        lambda x: hr.view(x).__setitem__(0, 1),
    ):
        saved = tensor.clone()
        loss = (tensor.clone().requires_grad_() * saved).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        assert hr.matmul(tensor, tensor.T, tensor.new_empty(2, 2)).tolist() == PRODUCT


def test_each_output_counts_one_write(torch):
    images, out = torch.ones(2, 2, 3), [torch.empty(2, 2) for _ in range(3)]
    hr.rgb_gradient(images, out=out)
    hr.rgb_gradient(images, out=[out[0], np.empty((2, 2), np.float32), out[2]])
    assert [x._version for x in (images, *out)] == [0, 2, 1, 2]


@pytest.mark.filterwarnings("ignore")
def test_tensors_without_data(torch, tensor):
    freed, freed_view = tensor.clone(), tensor.repeat(9, 1)[16:]
    freed.untyped_storage().resize_(0)
    freed_view.untyped_storage().resize_(0)
    fake = torch._subclasses.FakeTensorMode().from_tensor(tensor)
    for empty in (tensor.to("meta"), freed, freed_view, fake):
        with pytest.raises(hr.ArgumentError, match=r"a has shape \(2, 3\) but no data"):
            hr.matmul(empty, tensor.T)
    with pytest.raises(hr.ArgumentError, match="no data"):
        torch.vmap(lambda row: hr.matmul(row, row))(tensor)
    with pytest.raises(hr.ArgumentError, match="sparse"):
        hr.matmul(tensor.to_sparse(), tensor.T)
    with pytest.raises(hr.ArgumentError, match="unsupported dtype float8"):
        hr.matmul(tensor.to(torch.float8_e4m3fn), tensor.T)


def test_a_tensor_must_fit_its_storage(torch, tensor):
    far = tensor.new_empty((1 << 30) + 6)[1 << 30 :].view(2, 3)  # 4 GiB that are never touched
    far.untyped_storage().resize_(0)
    short, offset = tensor.clone(), tensor.repeat(9, 1)[16:]
    views = [hr.view(x) for x in (short, offset)]
    short.untyped_storage().resize_(23)
    offset.untyped_storage().resize_(24)
    for x, message in (far, "no data"), (short, "24 bytes .* to 23"), (offset, "216 bytes"):
        for call in (
            lambda x: hr.matmul(x, tensor.T),
            lambda x: hr.matmul(tensor, tensor.T @ tensor, x),
            lambda x: hr.matmul(tensor.T.clone().requires_grad_(), x),
            hr.view,
        ):
            with pytest.raises(hr.ArgumentError, match=message):
                call(x)
    for view in views:
        with pytest.raises(hr.ArgumentError, match="shrunk"):
            view[1, 2]
    short.untyped_storage().resize_(24)
    assert hr.matmul(short.copy_(tensor), tensor.T).tolist() == PRODUCT


def test_an_expanded_tensor_is_no_output(tensor):
    with pytest.raises(hr.ArgumentError, match="out overlaps itself"):
        hr.matmul(tensor, tensor.T, tensor.new_zeros(2).expand(2, 2))


def test_pytorch_without_the_exchange_interface(torch, tensor):
    class Older(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    assert hr.matmul(tensor.as_subclass(Older), tensor.T).tolist() == PRODUCT


def test_a_tensor_is_read_without_running_python(torch, tensor):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch has no exchange interface")
    seen = []

    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function)
            return super().__torch_function__(function, types, args, kwargs)

    x, other, out = tensor.as_subclass(Watched), tensor.T, tensor.new_zeros(2, 2)
    hr.matmul(x, other)  # the first use of a type is slower
    seen.clear()
    hr.matmul(x, other, out)
    assert (seen, out.tolist()) == ([], PRODUCT)


def test_jax_arrays_are_immutable_and_must_hold_data(jax):
    x, out = jax.numpy.asarray(A), jax.numpy.zeros((2, 2), "float32")
    with pytest.raises(hr.ArgumentError, match="out is immutable"):
        hr.matmul(x, x.T, out)
    with pytest.raises(hr.ArgumentError, match="a is a JAX tracer"):
        jax.jit(lambda y: hr.gemm(y, y.T, np.zeros((2, 2), np.float32)))(x)
    out.delete()
    with pytest.raises(hr.ArgumentError, match="b was deleted"):
        hr.matmul(x.T, out)


def test_jax_without_x64_and_with_sharded_arrays(jax, run_python):
    printed = run_python(
        """
        import jax, handrail as hr
        x = jax.numpy.ones((2, 2), "int32")
        mesh = jax.sharding.Mesh(jax.devices(), "rows")
        sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.sharding.PartitionSpec("rows")))
        assert hr.matmul(jax.device_put(x, jax.devices()[1]), x).devices() == {jax.devices()[1]}
        for other in (x.astype("float32"), sharded):
            try:
                hr.matmul(x, other)
            except hr.ArgumentError as error:
                print(error)
        """,
        JAX_PLATFORMS="cpu",
        JAX_NUM_CPU_DEVICES="2",
    )
    assert "float64, which JAX cannot hold" in printed
    assert "b is sharded" in printed


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": (4096, False)}, "not CUDA memory"),
        ({"data": (0, False)}, "no data"),
        ({"mask": A}, "mask"),
        ({"typestr": "?!"}, "broken"),
        ({"strides": (12, 3)}, "not whole"),
        ({"shape": (2**40, 2**40)}, "too large"),
        ({"shape": (2**70, 3)}, "impossible"),
        ({"shape": (-2, 3)}, "negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_cuda_array_interfaces(change, message):
    good = driver.DeviceArray.of(A)
    bad = type("Bad", (), {"__cuda_array_interface__": good.__cuda_array_interface__ | change})()
    with pytest.raises(hr.ArgumentError, match=f"^a .*{message}"):
        hr.matmul(bad, A.T, np.zeros((2, 2), np.float32))


@pytest.mark.cuda
def test_arrays_kept_for_queued_work_are_let_go():
    a = driver.DeviceArray.of(A)
    alive, result = weakref.ref(a), hr.matmul(a, driver.DeviceArray.of(A.T))
    del a
    assert result.get().tolist() == PRODUCT
    gc.collect()
    assert alive() is None


@pytest.mark.gpu
def test_numba_arrays():
    cuda = pytest.importorskip("numba.cuda")
    result = hr.matmul(cuda.to_device(A), cuda.to_device(A.T))
    assert result.copy_to_host().tolist() == PRODUCT
