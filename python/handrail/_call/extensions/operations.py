"""Finds the Python function behind each name that an extension calls."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

# Python's own bindings of these take the schema's arguments, in half the time of torch.ops.
_QUICKER = {
    "empty.memory_format": torch.empty,
    "zeros": torch.zeros,
    "ones": torch.ones,
    "empty_like": torch.empty_like,
    "zeros_like": torch.zeros_like,
    "ones_like": torch.ones_like,
    "contiguous": torch.Tensor.contiguous,
    "view": torch.Tensor.view,
    "reshape": torch.Tensor.reshape,
    "transpose.int": torch.Tensor.transpose,
    "select.int": torch.Tensor.select,
    "zero_": torch.Tensor.zero_,
}
_FACTORIES = ("empty", "zeros", "ones", "full", "empty_strided")
_MOVING = ("cuda:exchange_device", "cuda:set_stream")
_WRITING = ("objects:call", "objects:operate", "tensors:index_put", "tensors:method")
_KEEP_STRIDES = (
    *("clone", "to", "_to_copy", "type_as", "detach", "alias"),
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
)


class Operation(NamedTuple):
    """python/ext/extension/host.c reads this."""

    function: Callable[..., Any]
    label: str
    keywords: tuple[str, ...] = ()
    """Of the last arguments."""
    is_aten: bool = False
    is_factory: bool = False
    keeps_strides: bool = False
    """Whether its result has an argument's strides, although the code has not asked for them."""
    reshapes: bool = False
    """Whether it may change a tensor's sizes or address."""
    writes: bool = False
    """Whether it may change anything that its caller can see."""
    written: tuple[int, ...] = ()
    """The positions of the tensors that it changes."""
    is_for_cpu: bool = False
    """Whether it comes from cpu_device.py."""
    is_python: bool = False
    """Whether it is a Python call under PyTorch's headers too, which `__torch_function__` sees."""
    bookmark: Callable[[], Callable[[], None]] | None = None
    """Gives a function that undoes it."""


def _stream_bookmark() -> Callable[[], None]:
    """Setting a stream sets the current GPU too."""
    return functools.partial(torch.cuda.set_stream, torch.cuda.current_stream())


@functools.cache
def resolve(name: str) -> Operation:
    """`name` is like "aten::add.Tensor(self;other;alpha=1)", or "cuda:f" for f of cuda.py."""
    if "(" in name:
        target, _, listed = name[:-1].partition("(")
        return _as_built(target, dict(x.partition("=")[::2] for x in listed.split(";") if x))
    if not name.startswith("aten::"):
        module, _, function = name.partition(":")
        found = getattr(importlib.import_module(f"{__package__}.{module}"), function)
        return Operation(
            found,
            function,
            keeps_strides=module != "tensors"
            or function == "data",  # such as an item of a py::list
            reshapes=name == "objects:call",
            writes=name in _WRITING,
            written=(0,) if name == "tensors:index_put" else (),
            is_python=module == "objects" or name == "tensors:plain",
            bookmark=_stream_bookmark if name in _MOVING else None,
        )
    name = name.removeprefix("aten::").removesuffix(".default")
    base = name.partition(".")[0]
    operator = _operator(name)
    arguments = operator._schema.arguments
    return Operation(
        _QUICKER.get(name) or _defaulting_to_none(operator),
        base,
        tuple(each.name for each in arguments if each.kwarg_only),
        is_aten=True,
        writes=operator._schema.is_mutable,
        written=tuple(
            at for at, x in enumerate(arguments) if x.alias_info and x.alias_info.is_write
        ),
        is_factory=base.removeprefix("new_").removesuffix("_like") in _FACTORIES,
        keeps_strides=base.endswith("_like") or base in _KEEP_STRIDES or _is_pointwise(operator),
        reshapes=torch.Tag.inplace_view in operator.tags
        or base.startswith(("resize", "set_"))
        or any(each.is_out for each in arguments),
    )


def _operator(name: str) -> Any:
    base, _, overload = name.removeprefix("aten::").partition(".")
    try:
        return getattr(getattr(torch.ops.aten, base), overload or "default")
    except AttributeError:
        raise _too_different(f"has no operation {name}") from None


def _too_different(how: str) -> RuntimeError:
    return RuntimeError(
        f"PyTorch {torch.__version__} {how}, which this extension uses. Build the extension with "
        "this PyTorch, or install the one that built it."
    )


def _as_built(target: str, defaults: dict[str, str]) -> Operation:
    """`defaults` has the parameters that the code passes, as its build's PyTorch had them."""
    operation, operator = resolve(target), _operator(target)
    known = [each.name for each in operator._schema.arguments]
    if list(defaults) == known:
        return operation

    def call(*arguments: object, **keywords: object) -> object:
        given = dict(zip(defaults, arguments, strict=False)) | keywords
        for name in given.keys() - known:
            value = given.pop(name)
            if str(value).replace(" ", "") != defaults[name].strip("'\""):
                raise _too_different(f"has no parameter {name} in {target}")
        return _defaulting_to_none(operator)(**given)

    # What both have as keywords stay so, since cpu_device.py looks for some of them.
    names = list(defaults)
    first = next((at for at, x in enumerate(names) if x in operation.keywords), len(names))
    written = tuple(names.index(known[at]) for at in operation.written if known[at] in names)
    return operation._replace(function=call, keywords=tuple(names[first:]), written=written)


def _defaulting_to_none(operator: Any) -> Any:
    """A keyword of None is left out of a call, although some have another default, or none."""
    keywords = {
        each.name: None
        for each in operator._schema.arguments
        if each.kwarg_only
        and isinstance(each.type, torch.OptionalType)
        and (not each.has_default_value() or each.default_value is not None)
    }
    return functools.partial(operator._op, **keywords) if keywords else operator._op


def _is_pointwise(operator: Any) -> bool:
    return torch.Tag.pointwise in operator.tags
