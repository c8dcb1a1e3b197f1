"""The manifest of a bundle: which values it holds, and how each is written in JSON.

A field is stored only if it is listed here, so a change to a class does not change the format.
"""

import binascii
import json
import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from handrail._compile.products import Binary, Build, Demands, Resources, Template, Wrapper
from handrail._types.bounds import Checks
from handrail._types.model import (
    CType,
    Default,
    Field,
    Global,
    Group,
    Parameter,
    Signature,
    Variable,
)

MANIFEST = "manifest.json"


class Bundle(NamedTuple):
    handrail: str
    """The release that built it."""
    machine: str
    sources: tuple[str, ...]
    """The names of its files."""
    architectures: tuple[str, ...]
    cuda: Build | None
    """For GPUs, or for either device if it has no CUDA files."""
    cpu: Build | None
    cpu_abi: int
    cpu_instructions: str
    """With the last, what the `cpu_libraries` need. Where either is missing, they are made anew."""

    @property
    def build(self) -> Build:
        """That for GPUs, if there are two."""
        return self.cuda or self.cpu or Build(())


class _Store:
    """What the values of one manifest share: the archive's members, and a table of types."""

    def __init__(self, members: Mapping[str, Any]) -> None:
        self.members = dict(members)
        self.types: list[Any] = []
        self.positions: dict[str, int] = {}
        self.seen: dict[int, int] = {}


class Shape(NamedTuple):
    name: str
    write: Callable[[Any, _Store], Any]
    read: Callable[[Any, _Store], Any]


RECORDS: dict[type, dict[str, Shape]] = {}


def _same(value: Any, _: _Store) -> Any:
    return value


def _list(item: Shape) -> Shape:
    return Shape(
        f"[{item.name}]",
        lambda values, store: [item.write(each, store) for each in values],
        lambda values, store: tuple([item.read(each, store) for each in values]),
    )


def _pair(first: Shape, second: Shape) -> Shape:
    return Shape(
        f"({first.name}, {second.name})",
        lambda pair, store: [first.write(pair[0], store), second.write(pair[1], store)],
        lambda pair, store: (first.read(pair[0], store), second.read(pair[1], store)),
    )


def _optional(shape: Shape) -> Shape:
    return Shape(
        f"{shape.name}?",
        lambda value, store: None if value is None else shape.write(value, store),
        lambda value, store: None if value is None else shape.read(value, store),
    )


def _record(cls: type, **fields: Shape) -> Shape:
    RECORDS[cls] = fields
    converted = [(name, x.read) for name, x in fields.items() if x.read is not _same]

    def write(value: Any, store: _Store) -> Any:
        return {name: each.write(getattr(value, name), store) for name, each in fields.items()}

    def read(value: Any, store: _Store) -> Any:
        for name, convert in converted:
            value[name] = convert(value[name], store)
        return cls(**value)

    return Shape(cls.__name__, write, read)


def _member(suffix: str) -> Shape:
    def write(content: bytes, store: _Store) -> str | None:
        if not content:
            return None
        name = f"{len(store.members)}.{suffix}"
        store.members[name] = content
        return name

    return Shape("member", write, lambda name, store: bytes(store.members[name]) if name else b"")


def _write_type(ctype: CType, store: _Store) -> int:
    """Each comes after those that it holds. Hashing one would visit every part, with repeats."""
    if id(ctype) not in store.seen:
        written = _CTYPE.write(ctype, store)
        position = store.positions.setdefault(json.dumps(written), len(store.types))
        if position == len(store.types):
            store.types.append(written)
        store.seen[id(ctype)] = position
    return store.seen[id(ctype)]


def _write_value(value: Any, store: _Store) -> Any:
    if isinstance(value, float):  # JSON has no infinity.
        return {"float": value.hex()}
    return {"bytes": _BYTES.write(value, store)} if isinstance(value, bytes) else value


def _read_value(value: Any, store: _Store) -> Any:
    if not isinstance(value, dict):
        return value
    return float.fromhex(value["float"]) if "float" in value else _BYTES.read(value["bytes"], store)


_TEXT, _INTEGER, _FLAG = (Shape(name, _same, _same) for name in ("text", "integer", "flag"))
_BYTES = Shape(
    "base64",
    lambda content, _: binascii.b2a_base64(content, newline=False).decode(),
    lambda text, _: binascii.a2b_base64(text),
)
_WORDS = Shape(
    "[integer]",
    lambda content, _: list(memoryview(content).cast("q")),
    lambda numbers, _: struct.pack(f"{len(numbers)}q", *numbers),
)
_TYPE = Shape("type", _write_type, lambda position, store: store.types[position])
_ITEM = Shape(
    "text or Group",
    lambda item, store: item if isinstance(item, str) else _GROUP.write(item, store),
    lambda item, store: item if isinstance(item, str) else _GROUP.read(item, store),
)
_GROUP: Shape = _record(
    Group, is_union=_FLAG, offset=_INTEGER, size=_INTEGER, alignment=_INTEGER, items=_list(_ITEM)
)
_CTYPE: Shape = _record(
    CType,
    kind=_TEXT,
    spelling=_TEXT,
    identity=_TEXT,
    size=_INTEGER,
    alignment=_INTEGER,
    const=_FLAG,
    dtype=_TEXT,
    storage=_TEXT,
    target=_optional(_TYPE),
    length=_INTEGER,
    fields=_list(_record(Field, name=_TEXT, type=_TYPE, offset=_INTEGER)),
    enumerators=_list(_pair(_TEXT, _INTEGER)),
    problem=_TEXT,
    depth=_INTEGER,
    parts=_INTEGER,
    group=_optional(_GROUP),
    prototype=_list(_TYPE),
    foreign=_FLAG,
)
_VALUE = Shape("value", _write_value, _read_value)
_SIGNATURE = _record(
    Signature,
    name=_TEXT,
    symbol=_TEXT,
    parameters=_list(_record(Parameter, name=_TEXT, type=_TYPE, extent=_TEXT)),
    result=_TYPE,
    kernel=_FLAG,
    template_arguments=_TEXT,
    variadic=_FLAG,
    promotes=_FLAG,
    file=_TEXT,
    line=_INTEGER,
    unavailable=_TEXT,
    defaults=_list(_record(Default, parameter=_TEXT, text=_TEXT, value=_VALUE)),
)
_POINTERS = _list(_pair(_INTEGER, _INTEGER))
_CHECKS = _record(
    Checks,
    symbol=_TEXT,
    architecture=_INTEGER,
    layout=_WORDS,
    sites=_BYTES,
    written=_POINTERS,
    perhaps_written=_optional(_POINTERS),
    unchecked=_list(_TEXT),
)
_BINARY = _record(
    Binary,
    sources=_list(_INTEGER),
    signatures=_list(_SIGNATURE),
    variables=_list(_record(Variable, name=_TEXT, symbol=_TEXT, type=_TYPE, constant=_FLAG)),
    globals=_list(_record(Global, name=_TEXT, symbol=_TEXT, type=_TYPE, content=_BYTES)),
    cubins=_list(_member("cubin")),
    ptx=_list(_member("ptx")),
    on_cpu=_FLAG,
    cpu_libraries=_list(_member("so")),
    library=_member("so"),
    trampolines=_member("so"),
    trampoline_symbols=_list(_pair(_TEXT, _TEXT)),
    needed_names=_list(_TEXT),
    aliases=_list(_pair(_TEXT, _TEXT)),
    token=_TEXT,
    has_shim=_FLAG,
    relocatable=_FLAG,
    only_launches=_FLAG,
    parameter_names=_list(_pair(_INTEGER, _list(_TEXT))),
    obstacles=_list(_pair(_INTEGER, _TEXT)),
    bounds=_TEXT,
    checks=_list(_CHECKS),
    resources=_list(_record(Resources, symbol=_TEXT, registers=_INTEGER, local=_INTEGER)),
    demands=_list(_record(Demands, symbol=_TEXT, is_cooperative=_FLAG, cluster=_list(_INTEGER))),
    unnamed=_list(_TEXT),
)
_BUILD = _record(
    Build,
    binaries=_list(_BINARY),
    templates=_list(_record(Template, name=_TEXT, declaration=_TEXT, source=_INTEGER)),
    wrappers=_list(_record(Wrapper, symbols=_list(_TEXT), binary=_BINARY)),
    token=_TEXT,
    extension=_TEXT,
    pytorch=_TEXT,
)
_BUNDLE = _record(
    Bundle,
    handrail=_TEXT,
    machine=_TEXT,
    sources=_list(_TEXT),
    architectures=_list(_TEXT),
    cuda=_optional(_BUILD),
    cpu=_optional(_BUILD),
    cpu_abi=_INTEGER,
    cpu_instructions=_TEXT,
)


def members_of(bundle: Bundle) -> dict[str, bytes]:
    store = _Store({})
    written = _BUNDLE.write(bundle, store)
    manifest = json.dumps({"types": store.types, "bundle": written}, separators=(",", ":"))
    return {MANIFEST: manifest.encode(), **store.members}


def bundle_in(members: Mapping[str, memoryview], wants_cpu: Callable[[bool], bool]) -> Bundle:
    """With the build for one device, if it has two. `wants_cpu` is told whether it has kernels."""
    manifest, store = json.loads(bytes(members[MANIFEST])), _Store(members)
    written = manifest["bundle"]
    on_cpu = wants_cpu(bool(written["architectures"]))
    if written["cuda"] and written["cpu"]:
        written["cuda" if on_cpu else "cpu"] = None
    for each in manifest["types"]:
        store.types.append(_CTYPE.read(each, store))
    bundle: Bundle = _BUNDLE.read(written, store)
    return bundle
