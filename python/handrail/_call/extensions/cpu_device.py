"""What stands in for cuda.py, and for CUDA tensors, where an extension runs on the CPU device.

python/ext/extension/disguise.c keeps track of which CPU tensors pass for CUDA ones.
"""

import itertools
import threading
from collections.abc import Callable
from typing import Any

import torch

from handrail._call.extensions import cuda, operations, tensors

_CPU = torch.device("cpu")
# Clear of the bits in which support/cpu_runtime/streams.c keeps a stream's flags.
_pool = itertools.count(1 << 40, 1 << 8)
_current = threading.local()


def _only_device(index: int) -> int:
    if index > 0:
        raise RuntimeError(f"There is no cuda:{index}: the CPU stands in for one GPU, cuda:0.")
    return 0


def _literal(written: Any, dtype: Any, device: torch.device, is_pinned: bool) -> torch.Tensor:
    return tensors.literal(written, dtype, device, False)


_REPLACED: dict[str, Callable[..., Any]] = {
    "cuda:device_count": lambda: 1,
    "cuda:current_device": lambda: 0,
    "cuda:exchange_device": _only_device,
    "cuda:restore_device": _only_device,
    "cuda:blas_handle": lambda: 1,  # Whatever would use it is refused by name.
    "cuda:pooled_stream": lambda gpu, priority: next(_pool),
    "cuda:current_stream": lambda: getattr(_current, "stream", 0),
    "cuda:set_stream": lambda gpu, address: setattr(_current, "stream", address),
    "cuda:record_stream": lambda tensor, gpu, address: None,
    "cuda:synchronize": _only_device,
    "cuda:fail": cuda.fail,
}
# Only a driver can pin memory.
_UNPINNED: dict[str, Callable[..., Any]] = {
    "aten::pin_memory": lambda tensor, *device: tensor.clone(),
    "tensors:literal": _literal,
}


def _on_cpu(argument: object) -> object:
    if isinstance(argument, torch.device) and argument.type == "cuda":
        _only_device(argument.index or 0)
        return _CPU
    return argument


def resolve(name: str) -> operations.Operation:
    """As operations.resolve."""
    if name.startswith("cuda:"):
        return operations.Operation(_REPLACED[name], name.removeprefix("cuda:"))
    operation = operations.resolve(name)
    function = _UNPINNED.get(name.partition("(")[0].removesuffix(".default"), operation.function)

    def call(*arguments: object, **keywords: object) -> object:
        named = {key: _on_cpu(each) for key, each in keywords.items() if key != "pin_memory"}
        return function(*map(_on_cpu, arguments), **named)

    return operation._replace(function=call, is_for_cpu=True)
