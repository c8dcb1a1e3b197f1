"""PyTorch tensors."""

import contextlib
import ctypes
import sys
from typing import Any

from handrail._frameworks.base import HOST, Framework, Layout, Protocol, layout_of
from handrail.errors import ArgumentError


def _address(library: ctypes.CDLL, name: str) -> int:
    """Of an exported function, or 0 if this release lacks it, and `adapt` must do the work."""
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0


def _cdata_offset(core: Any, x: Any) -> int:
    """Where in a tensor's object its `_cdata` is stored, or 0 if that cannot be told."""
    with core.DisableTorchFunction():
        wanted = core.TensorBase._cdata.__get__(x)
    places = range(object.__basicsize__, core.TensorBase.__basicsize__, 8)
    found = [at for at in places if ctypes.c_void_p.from_address(id(x) + at).value == wanted]
    return found[0] if len(found) == 1 else 0


def _shape(x: Any) -> tuple[int, ...]:
    """Under torch.jit.trace, the lengths are tensors."""
    return tuple(map(int, x.shape))


def is_recording() -> bool:
    """Whether torch.jit.trace or make_fx, on which torch.export builds, follows this thread."""
    torch: Any = sys.modules["torch"]
    if torch._C._is_tracing():
        # It records an autograd.Function as one call, whose inside has forward mode turned off.
        return bool(torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
    keys = torch._C._TorchDispatchModeKey
    return (
        torch._C._get_dispatch_mode(keys.PROXY) is not None
        or torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY) is not None
        or torch._C._get_dispatch_mode(keys.FAKE) is not None  # a trace's rehearsal
    )


class PyTorch(Framework):
    name = "PyTorch"
    protocol = Protocol.TORCH
    stream_ordered = has_dtype = True

    def __init__(self, example: Any) -> None:
        tensor_type = type(example)
        self._torch: Any = sys.modules["torch"]
        # A subclass that intercepts operators, such as a fake tensor, need not hold its own data.
        self._wrapper = tensor_type.__torch_dispatch__ is not self._torch.Tensor.__torch_dispatch__
        self.mark_written = self._bump_version
        core = self._torch._C
        self.trace_probes = (
            core._is_tracing,
            core._len_torch_dispatch_stack,
            core._len_torch_function_stack,
        )
        # The rest is for the extension's direct reading: see hrpy_framework in arrays.h.
        self.exchange = (
            None if self._wrapper else getattr(tensor_type, "__dlpack_c_exchange_api__", None)
        )
        self.is_grad_enabled = self._torch.is_grad_enabled
        self.forward_ad = vars(self._torch.autograd.forward_ad)
        library = ctypes.CDLL(core.__file__)
        self.is_neg = _address(library, "_ZN2at6native6is_negERKNS_6TensorE")
        self.is_conj = _address(library, "_ZN2at6native7is_conjERKNS_6TensorE")
        self.requires_grad = _address(library, "_ZNK3c1010TensorImpl13requires_gradEv")
        self.storage_bytes = _address(library, "aoti_torch_get_storage_size")
        self.storage_offset = _address(library, "aoti_torch_get_storage_offset")
        impl = "_ZN5torch8autograd4impl"
        self.version_counter = _address(library, f"{impl}15version_counterERKN2at6TensorE")
        self.bump_version = _address(library, f"{impl}12bump_versionERKN2at6TensorE")
        self.cdata_offset = _cdata_offset(core, example) if self.exchange else 0
        self.tracing_state = _address(library, "_ZN5torch3jit6tracer15getTracingStateEv")
        self.dispatch_modes = _address(library, "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv")
        self.function_modes = _address(library, "_ZN2at4impl22PythonTorchFunctionTLS9stack_lenEv")

    def _bump_version(self, x: Any) -> None:
        """Makes a backward pass that saved the old values fail, rather than use the new ones."""
        with contextlib.suppress(RuntimeError):  # A tensor from inference mode has no version.
            self._torch.autograd.graph.increment_version(x)

    def may_be_followed(self, x: Any) -> bool:
        """Whether autograd tracks x, or could use it beside a tracked tensor that has no data."""
        return bool(
            self._wrapper or x.is_meta or (x.requires_grad and self._torch.is_grad_enabled())
        )

    def refuse_traced(self, name: str) -> None:
        """Called under any tracer or mode. One that records nothing passes."""
        if is_recording():
            raise ArgumentError(
                f"{name} is a tensor that torch.jit.trace, make_fx or torch.export is following, "
                "and the trace would leave this call out. Wrap the call in a "
                "torch.library.custom_op."
            )

    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        self._check_autograd(x, name)
        self._check_storage(x, name)
        if x.is_neg() or x.is_conj():
            if not may_copy:
                raise ArgumentError(
                    f"{name} is lazily negated or conjugated, so its memory does not hold its "
                    "values. Pass its .resolve_neg().resolve_conj()."
                )
            x = x.resolve_neg().resolve_conj()
        size = x.element_size()
        return layout_of(
            x,
            name,
            records,
            address=x.data_ptr(),
            gpu=x.device.index if x.is_cuda else HOST,
            dtype=str(x.dtype).removeprefix("torch."),
            itemsize=size,
            shape=_shape(x),
            byte_strides=[stride * size for stride in x.stride()],
            stream=self._torch.cuda.current_stream(x.device).cuda_stream if x.is_cuda else 0,
        )

    def _check_autograd(self, x: Any, name: str) -> None:
        tracked = x.requires_grad and self._torch.is_grad_enabled()
        if tracked or self._torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
            raise ArgumentError(
                f"{name} requires grad, and this call would cut it from the graph. Pass its "
                ".detach(), or call under torch.no_grad() or inside a torch.autograd.Function."
            )

    def _check_storage(self, x: Any, name: str) -> None:
        if x.layout != self._torch.strided or x.is_nested or x.is_quantized:
            raise ArgumentError(
                f"{name} is a sparse, nested or quantized tensor. Pass a dense one."
            )
        if x.device.type not in ("cpu", "cuda", "meta"):
            raise ArgumentError(f"{name} is on {x.device}. Move it to the CPU or to a CUDA GPU.")
        self.check_extent(x, name)

    def check_extent(self, x: Any, name: str) -> None:
        held, shape = self.bytes_held(x), x.shape if self._wrapper else _shape(x)
        last = x.storage_offset() + sum((n - 1) * s for n, s in zip(shape, x.stride(), strict=True))
        needed = (last + 1) * x.element_size() if all(shape) else 0
        if self._wrapper or x.is_meta or (needed and not held):
            self.refuse_traced(name)
            raise ArgumentError(
                f"{name} has shape {tuple(x.shape)} but no data of its own, as a meta, fake, "
                "wrapped or freed tensor does. Pass a plain tensor that holds values."
            )
        if held < needed:
            raise ArgumentError(
                f"{name} has shape {tuple(x.shape)} and needs {needed} bytes of its storage, which "
                f"was shrunk to {held}. Resize the storage again, or pass another tensor."
            )

    def bytes_held(self, x: Any) -> int:
        if self._wrapper or x.is_meta:
            return 0
        try:
            storage = x.untyped_storage()
            return int(storage.nbytes()) if storage.data_ptr() else 0
        except (RuntimeError, NotImplementedError):  # as under torch.func
            return 0

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        if not hasattr(self._torch, dtype):
            raise self.cannot_hold(dtype)
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=like.device)

    def gpu_of(self, x: Any) -> int:
        return x.get_device()  # type: ignore[no-any-return]

    def zeros(self, like: Any, shape: tuple[int, ...] | None, dtype: str | None) -> Any:
        if dtype is None and shape is None:  # twice as quick
            return self._torch.zeros_like(like, memory_format=self._torch.contiguous_format)
        held = getattr(self._torch, dtype) if dtype else like.dtype
        lengths = like.shape if shape is None else shape
        return like.new_zeros(*lengths or [()], dtype=held)  # PyTorch reads a tuple slowly.

    def copy(self, x: Any) -> Any:
        return x.clone(memory_format=self._torch.contiguous_format)
