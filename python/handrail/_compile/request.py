"""What to build: the arguments of hr.load, validated."""

import os
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, cast, get_args

from handrail import _native
from handrail._compile import devices
from handrail._compile.source import paths, reading
from handrail._compile.source.text import normalize
from handrail._types.bounds import Bounds
from handrail.errors import ArgumentError

Language = Literal["cuda", "c++", "c"]
PathLike = str | os.PathLike[str]

LANGUAGES: dict[str, Language] = {
    ".cu": "cuda",
    ".cuh": "cuda",
    ".cpp": "c++",
    ".cc": "c++",
    ".cxx": "c++",
    ".C": "c++",
    ".c": "c",
}
BUNDLE_SUFFIX = ".handrail"
STRING_NAME = "source.cu"
TWIN = "hr_twin"
_HEADERS = {
    "int64_t": "stdint.h",
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "FloatComplex": "cuComplex.h",
    "DoubleComplex": "cuComplex.h",
}


class Source(NamedTuple):
    path: str
    """Absolute, or STRING_NAME for a string."""
    folder: str
    """Where its `#include "..."` lines look first."""
    text: bytes
    language: Language


class Instance(NamedTuple):
    """Asks for one instance of a template."""

    source: int
    expression: str
    """Such as "blur<float>"."""


class Probe(NamedTuple):
    """Asks which instance of a template a call selects."""

    source: int
    name: str
    arguments: tuple[str | None, ...]
    """C++ types, with None for an argument that deduces nothing."""
    kernel: bool
    by_nvrtc: bool
    twin: str = ""
    """The head of another template, in the same namespace, to call in its place."""


class Request(NamedTuple):
    sources: tuple[Source, ...]
    include_dirs: tuple[str, ...]
    flags: tuple[str, ...]
    libraries: tuple[str, ...]
    architectures: tuple[str, ...]
    folder: str = ""
    """What paths among the flags and libraries are relative to."""
    cxx_flags: tuple[str, ...] | None = None
    """If there are any, C and C++ files get these in place of `flags`."""
    extension: str = ""
    """The name of the PyTorch extension that this is. It is built with the light headers."""
    bindings_only: bool = False
    """Whether Python calls only what the extension itself binds."""
    on_cpu: bool = False
    """Whether its kernels run on the CPU. Then it has at most one architecture."""
    lacks_gpu: bool = False
    """Whether they do so only because no GPU is usable."""
    bounds: Bounds = "all"
    is_bundle: bool = False
    """Whether it is for a bundle, and so keeps its PTX; or from one, and so has no code."""


def headers_for(code: str) -> str:
    """The #include lines for the types that generated `code` names."""
    return "".join(f"#include <{header}>\n" for name, header in _HEADERS.items() if name in code)


def make_request(
    files: Iterable[PathLike],
    source: str | bytes | None,
    include_dirs: Iterable[PathLike],
    flags: Iterable[str],
    libraries: Iterable[PathLike],
    arch: object,
    device: object,
    bounds: object = None,
) -> Request:
    sources = [read_file(file) for file in dict.fromkeys(strings(files, "files"))]
    if source is not None:
        sources.append(_read_string(source))
    if not sources:
        raise ArgumentError('There is nothing to load. Pass a file, or source="...".')
    included = folders(include_dirs)
    has_cuda = any(each.language == "cuda" for each in sources)
    named = named_architectures(arch)
    flags, linked = strings(flags, "flags"), strings(libraries, "libraries")
    folder = paths.current() if flags or linked else ""
    placement = devices.place(device, has_cuda, may_start_cuda=not named)  # or a fork would fail
    targets = architectures_for(named, placement.on_cpu) if has_cuda else ()
    request = Request(tuple(sources), included, flags, linked, targets, folder)
    return request._replace(**placement._asdict(), bounds=bounds_of(bounds))


def bounds_of(given: object) -> Bounds:
    """The caller's argument, or else the environment's."""
    name = "bounds"
    if given is None:
        name, given = "HANDRAIL_BOUNDS", os.environ.get("HANDRAIL_BOUNDS") or "all"
    for each in get_args(Bounds):
        if isinstance(given, str) and given == each:
            return cast(Bounds, each)
    raise ArgumentError(f'{name} is {given!r}. Use "all", "writes" or "off".')


def architectures_for(named: tuple[str, ...], on_cpu: bool) -> tuple[str, ...]:
    if on_cpu:
        return (max(named, key=devices.number, default=devices.ARCHITECTURE_WITHOUT_GPU),)
    return named or named_architectures(
        _native.gpu_architectures() or devices.ARCHITECTURE_WITHOUT_GPU
    )


def folders(include_dirs: object) -> tuple[str, ...]:
    listed = strings(include_dirs, "include_dirs")
    found = tuple(paths.absolute(os.path.expanduser(each)) for each in listed)
    for folder in found:
        if not os.path.isdir(folder):
            raise ArgumentError(f"include_dirs has {folder}, which is not a folder. Correct it.")
    return found


def strings(values: object, name: str) -> tuple[str, ...]:
    if isinstance(values, str | os.PathLike):
        raise ArgumentError(f"{name} must be a list. Pass {name}=[{os.fspath(values)!r}].")
    if not isinstance(values, Iterable):
        raise ArgumentError(f"{name} must be a list of strings, not {type(values).__name__}.")
    texts = []
    for value in values:
        if not isinstance(value, str | os.PathLike):
            fix = " Unpack a list with *." if isinstance(value, list | tuple) else ""
            raise ArgumentError(
                f"Each of {name} must be a string or a path, not {type(value).__name__}.{fix}"
            )
        texts.append(os.fsdecode(value))
        if "\0" in texts[-1]:
            raise ArgumentError(f"{name} has {value!r}. Remove its NUL character.")
    return tuple(texts)


def read_file(file: str) -> Source:
    if "\n" in file or "__global__" in file:
        raise ArgumentError('That looks like code, not a file name. Pass it as source="...".')
    if file.endswith(BUNDLE_SUFFIX):
        raise ArgumentError(f"{file} is a bundle, which is already built. Pass source files.")
    path = paths.absolute(os.path.expanduser(file))
    try:
        content = reading.read(path)
    except OSError as error:
        raise ArgumentError(f"{path} cannot be read: {error.strerror}.") from None
    folder, name = os.path.split(path)
    suffix = os.path.splitext(name)[1]
    language = LANGUAGES.get(suffix) or LANGUAGES.get(suffix.lower())
    if language is None:
        raise ArgumentError(
            f"The language of {name} is unknown. Load a .cu, .cpp or .c file, which may include it."
        )
    return Source(path, folder, _as_text(content, name), language)


def _read_string(source: object) -> Source:
    if isinstance(source, str):
        source = source.encode(errors="replace")
    if not isinstance(source, bytes):
        raise ArgumentError(
            f"source must be a string of code, not {type(source).__name__}. Pass files by position."
        )
    reading.check_size("source", len(source))
    if source.endswith((b".cu", b".cpp", b".c")) and len(source.split()) == 1:
        raise ArgumentError("source looks like a file name, not code. Pass files by position.")
    return Source(STRING_NAME, paths.current(), _as_text(source, "source"), "cuda")


def _as_text(content: bytes, name: str) -> bytes:
    text = normalize(content)
    if b"\0" in text:
        raise ArgumentError(f"{name} has NUL bytes, so it is not source code. Save it as UTF-8.")
    return text


def named_architectures(arch: object) -> tuple[str, ...]:
    if arch is None:
        return ()
    names = []
    for each in arch if isinstance(arch, list | tuple) else [arch]:
        match = re.fullmatch(r"(?:sm_?)?([0-9]{1,2})\.?([0-9][af]?)", str(each))
        if not match:
            raise ArgumentError(f'arch is {each!r}. Name a GPU architecture, such as "sm_90".')
        names.append(f"sm_{match[1]}{match[2]}")
    return tuple(dict.fromkeys(names))
