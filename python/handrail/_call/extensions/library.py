"""The Python half of library.h: registers an extension's operators with `torch.library`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from handrail._call.extensions.overloads import Disguise, Overload, function
from handrail.errors import ArgumentError


@dataclasses.dataclass
class _Operators:
    """What an extension asks for, by names such as `space::name.overload`."""

    schemas: dict[str, tuple[str, tuple[str, ...]]] = dataclasses.field(default_factory=dict)
    kernels: dict[tuple[str, str], Overload] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _Registered:
    """What PyTorch has of an extension. A registration lasts as long as its Library."""

    operators: _Operators = dataclasses.field(default_factory=_Operators)
    definitions: dict[str, Any] = dataclasses.field(default_factory=dict)
    kernels: list[Any] = dataclasses.field(default_factory=list)


_asked: ContextVar[_Operators] = ContextVar("asked")
_registered: dict[str, _Registered] = {}


@contextlib.contextmanager
def registering(extension: str) -> Iterator[None]:
    """Collects operators, which replace the extension's earlier ones unless anything fails."""
    operators = _Operators()
    token = _asked.set(operators)
    try:
        yield
    finally:
        _asked.reset(token)
    registered = _registered.setdefault(extension, _Registered())
    earlier = registered.operators
    try:
        _replace(registered, operators)
    except Exception:
        _replace(registered, earlier)
        raise


def _qualify(space: str, name: str) -> str:
    name = name.strip()
    if "::" not in name and not space:
        raise ArgumentError(f"operator '{name}' needs a namespace, as in 'my_ops::{name}'")
    if "::" in name and space and not name.startswith(f"{space}::"):
        raise ArgumentError(f"operator '{name}' is in a TORCH_LIBRARY block for '{space}'")
    return name if "::" in name else f"{space}::{name}"


def define(space: str, schema: str, tags: str) -> None:
    name, bracket, rest = schema.partition("(")
    name = _qualify(space, name)
    if not bracket:
        raise ArgumentError(f'm.def("{schema}") needs a whole schema, or a function to infer it')
    if name in _asked.get().schemas:
        raise ArgumentError(f"operator '{name}' is defined twice")
    _asked.get().schemas[name] = (bracket + rest, tuple(tags.split()))


def define_with(space: str, schema: str, tags: str, key: str, overload: Overload) -> None:
    if "(" not in schema:
        parameters = ", ".join(f"{p.type} _{at}" for at, p in enumerate(overload.parameters))
        schema += f"({parameters}) -> {overload.result}"
    define(space, schema, tags)
    implement(space, schema.partition("(")[0], key, overload)


def implement(space: str, name: str, key: str, overload: Overload) -> None:
    key = "CompositeImplicitAutograd" if key == "CatchAll" else key
    _asked.get().kernels[_qualify(space, name), key] = overload


def _library(name: str) -> tuple[Any, str]:
    """A Library for one registration, so that it can be withdrawn alone, and the name within it."""
    import torch

    space, _, rest = name.partition("::")
    return torch.library.Library(space, "FRAGMENT"), rest


def _schema(name: str) -> Any:
    import torch

    operator, _, overload = name.partition(".")
    try:
        return torch._C._get_schema(operator, overload)
    except RuntimeError:
        return None


def _replace(registered: _Registered, operators: _Operators) -> None:
    # A definition that has not changed stays, with all that Python has attached to it.
    for name in list(registered.definitions):
        if operators.schemas.get(name) != registered.operators.schemas[name]:
            _retire(name)
            registered.definitions.pop(name)._destroy()
    while registered.kernels:
        registered.kernels.pop()._destroy()
    registered.operators = operators
    for name, (signature, tags) in operators.schemas.items():
        if name not in registered.definitions:
            registered.definitions[name] = _define(name, signature, tags)
    for (name, key), overload in _with_cpu_device(operators.kernels).items():
        library, short = _library(name)
        registered.kernels.append(library)
        library.impl(short, _kernel(name, overload), key)
        if (name, key) not in operators.kernels:
            _let_python_override(library)


def _with_cpu_device(kernels: dict[tuple[str, str], Overload]) -> dict[tuple[str, str], Overload]:
    """On the CPU device, what is for CUDA tensors serves CPU tensors too."""
    found = {
        (name, key): dataclasses.replace(each, disguise=Disguise.NEVER) if "CPU" in key else each
        for (name, key), each in kernels.items()
    }
    for (name, key), each in kernels.items():
        if each.disguise is Disguise.NEVER or key not in ("CUDA", "AutogradCUDA"):
            continue
        if each.disguise is Disguise.ALWAYS or not _has_cpu_code(name, kernels):
            for_cpu = dataclasses.replace(each, disguise=Disguise.ALWAYS)
            found[name, key.replace("CUDA", "CPU")] = for_cpu
    return found


def _has_cpu_code(name: str, kernels: dict[tuple[str, str], Overload]) -> bool:
    import torch

    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    keys = ("CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd")
    is_defined = _schema(name) is not None
    return any((name, key) in kernels or (is_defined and has_kernel(name, key)) for key in keys)


def _let_python_override(library: Any) -> None:
    """The program may go on to register CPU code of its own, which PyTorch would refuse."""
    import torch

    torch.library._impls -= library._op_impls
    library._op_impls.clear()


def _retire(name: str) -> None:
    """Stops calls through objects that the user may have kept, which would read freed memory."""
    import torch

    def refuse(*args: object, **kwargs: object) -> None:
        raise RuntimeError(
            f"the extension that defined '{name}' was loaded again, with another schema for it: "
            "look the operator up in torch.ops again"
        )

    space, _, short = name.partition(".")[0].partition("::")
    packet = vars(getattr(torch.ops, space)).get(short)
    if packet is not None:
        cached = [each for each in vars(packet).values() if isinstance(each, torch._ops.OpOverload)]
        for each in (packet, *cached):
            vars(each).update(_op=refuse, _op_dk=refuse, _cpp_dispatch_handle=refuse)


def _define(name: str, signature: str, tags: tuple[str, ...]) -> Any:
    import torch

    if _schema(name) is not None:
        raise ArgumentError(
            f"operator '{name}' is already defined, by another extension or in Python: "
            "rename it, or load this extension under the name that it had before"
        )
    library, short = _library(name)
    library.define(short + signature, tags=tuple(getattr(torch.Tag, tag) for tag in tags))
    return library


def _kernel(name: str, overload: Overload) -> Callable[..., Any]:
    """PyTorch passes keyword-only arguments by keyword, and leaves out those at their defaults."""

    @functools.cache
    def complete() -> Callable[..., Any]:
        return function(name, _named_by(_schema(name), overload))

    # Python may define the operator later.
    if _schema(name) is None:
        return overload.binding(name, lambda *args, **kwargs: complete()(*args, **kwargs))
    return complete()


def _named_by(schema: Any, overload: Overload) -> Overload:
    if len(schema.arguments) != len(overload.parameters):
        raise ArgumentError(
            f"the C++ function for {schema} has {len(overload.parameters)} parameters, "
            f"not {len(schema.arguments)}"
        )
    parameters = [
        dataclasses.replace(
            parameter,
            name=argument.name,
            default=_default(argument) if argument.has_default_value() else parameter.default,
        )
        for parameter, argument in zip(overload.parameters, schema.arguments, strict=True)
    ]
    return dataclasses.replace(overload, parameters=parameters)


def _default(argument: Any) -> Any:
    """A schema keeps a dtype, a layout or a memory format as its number in c10."""
    import torch

    value, kind = argument.default_value, str(argument.real_type)
    if type(value) is not int:
        return value
    if "ScalarType" in kind:
        return torch.ops.aten.empty([0], dtype=value, device="meta").dtype
    if "Layout" in kind:
        return (torch.strided, torch.sparse_coo)[value]
    if "MemoryFormat" in kind:
        formats = torch.contiguous_format, torch.preserve_format, torch.channels_last
        return (*formats, torch.channels_last_3d)[value]
    return value
