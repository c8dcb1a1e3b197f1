"""Turns the arguments of PyTorch's builder into a request."""

import os
import re
import shlex
import sysconfig
from collections.abc import Iterable, Sequence

from handrail import _native
from handrail._compile import devices
from handrail._compile.light import pytorch
from handrail._compile.request import Request, Source, strings
from handrail._compile.source import paths
from handrail.errors import ArgumentError

_ARCHITECTURE = re.compile(r"--?(?:arch|gencode|generate-code|gpu-architecture|(?:gpu-)?code)(=|$)")
_OLDEST_IN_EVERY_CUDA = 75
_FAMILIES = {
    "Pascal": "6.0 6.1",
    "Volta": "7.0",
    "Turing": "7.5",
    "Ampere": "8.0 8.6",
    "Ada": "8.9",
    "Hopper": "9.0",
    "Blackwell": "10.0 12.0",
}
# The extension needs none of PyTorch's, and linking.py adds CUDA's as they are used.
_LINKED_ANYWAY = re.compile(
    r"-l((c10|torch|caffe2|shm)(_(cpu|cuda|python|nvrtc))?|python3\S*|cudart(_static)?|cublas(Lt)?"
    r"|cuda|cudnn|cufft|curand|cusolver|cusparse|nvrtc|gomp|m|dl|rt|pthread|stdc\+\+)"
)


def request(
    name: str,
    sources: Sequence[Source],
    cflags: Iterable[str],
    cuda_cflags: Iterable[str],
    ldflags: Iterable[str],
    include_paths: Iterable[str],
    folder: str,
    device: object,
) -> Request:
    """PyTorch runs its compilers in `folder`, through a shell."""
    if not (isinstance(name, str) and name.isidentifier()):
        raise ArgumentError(f"name is {name!r}. Use only letters, digits and underscores.")
    for_cuda, named = _without_architectures(_words(cuda_cflags, "extra_cuda_cflags"))
    has_cuda = any(each.language == "cuda" for each in sources)
    included = (paths.absolute(x.strip()) for x in strings(include_paths, "extra_include_paths"))
    placement = devices.place(device, has_cuda)
    return Request(
        tuple(sources),
        tuple(each for each in included if not _is_replaced(each)),
        (*(for_cuda if has_cuda else ()), *_for_linker(_words(ldflags, "extra_ldflags"))),
        (),
        _architectures(named, placement.on_cpu) if has_cuda else (),
        folder,
        ("-O0", *_words(cflags, "extra_cflags")),
        name,
        bindings_only=True,
        **placement._asdict(),
    )


def for_bundle(
    name: str,
    sources: Sequence[Source],
    defaults: Sequence[str],
    cflags: Sequence[str],
    cuda_cflags: Sequence[str],
    ldflags: Sequence[str],
    include_paths: Sequence[str],
    folder: str,
) -> Request:
    """From setup.py, whose flags meet no shell. It has every architecture that is named."""
    for_cxx, for_cuda, for_linker = (
        [shlex.quote(os.fspath(x)) for x in each] for each in (cflags, cuda_cflags, ldflags)
    )
    as_cxx = [x._replace(language="c++") if x.language == "c" else x for x in sources]
    made = request(
        name, as_cxx, [*defaults, *for_cxx], for_cuda, for_linker, include_paths, folder, "cpu"
    )
    named = _without_architectures(_words(for_cuda, "extra_compile_args"))[1]
    return made._replace(architectures=tuple(f"sm_{each}" for each in named), on_cpu=False)


def _words(flags: Iterable[str], name: str) -> list[str]:
    try:
        words = shlex.split(" ".join(strings(flags, name)))
    except ValueError as error:
        if isinstance(error, ArgumentError):
            raise
        raise ArgumentError(f"{name} has a quote that is not closed. Escape it.") from None
    joined = re.sub(r"(^|\0)(-I|-isystem|-l)\0", r"\1\2", "\0".join(words)).split("\0")
    return [x for x in joined if x and not _is_replaced(re.sub("^-(I|isystem=?)", "", x))]


def _is_replaced(folder: str) -> bool:
    """Whether it has the headers that the light ones stand in for."""
    if not folder.startswith("/"):
        return False
    real, include = os.path.realpath(folder), os.path.realpath(f"{pytorch.folder()}/include")
    python = os.path.realpath(sysconfig.get_path("include"))
    return real in (include, python) or real.startswith(f"{include}/")


def _for_linker(words: list[str]) -> list[str]:
    """The compiler runs the linker, so it takes flags such as -fopenmp and -shared too."""
    kept = (each for each in words if not _LINKED_ANYWAY.fullmatch(each))
    return [each for each in kept if each not in ("-shared", "-fopenmp", "-rdynamic", "-s")]


def _without_architectures(words: list[str]) -> tuple[list[str], list[str]]:
    """The other flags, and the architectures that these or the environment name, as in "90a"."""
    others, named, rest = [], [], iter(words)
    for word in rest:
        if found := _ARCHITECTURE.match(word):
            named += re.findall(r"_(\d+[af]?)", word if found[1] else next(rest, ""))
        else:
            others.append(word)
    wanted = os.environ.get("TORCH_CUDA_ARCH_LIST", "")
    wanted = re.sub("|".join(_FAMILIES), lambda family: _FAMILIES[family[0]], wanted)
    listed = re.findall(r"(\d+)\.(\d[af]?)", wanted)
    return others, named or ["".join(each) for each in listed]


def _architectures(named: list[str], on_cpu: bool) -> tuple[str, ...]:
    """The code runs only here. So each GPU gets the one that it would pick, or else its own."""
    named = sorted(named, key=lambda each: (devices.number(each), each))
    gpus = () if on_cpu else _native.gpu_architectures()
    if not gpus:
        usable = [each for each in named if devices.number(each) >= _OLDEST_IN_EVERY_CUDA]
        return (f"sm_{usable[-1]}" if usable else devices.ARCHITECTURE_WITHOUT_GPU,)

    def runs(each: str, gpu: int) -> bool:
        oldest = gpu if each.endswith("a") else min(gpu, max(gpu // 10 * 10, _OLDEST_IN_EVERY_CUDA))
        return oldest <= devices.number(each) <= gpu

    picked = ([gpu, *(each for each in named if runs(each, gpu))][-1] for gpu in gpus)
    return tuple(dict.fromkeys(f"sm_{each}" for each in picked))
