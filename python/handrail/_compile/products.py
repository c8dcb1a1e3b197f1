"""What a build yields, as plain values that can be cached."""

from collections.abc import Mapping
from typing import NamedTuple

from handrail._compile.source.stamps import Stamps
from handrail._types.bounds import Bounds, Checks
from handrail._types.model import CType, Global, Signature, Variable


class Template(NamedTuple):
    """A function template. A compiler describes only instances, so this comes from the text."""

    name: str
    declaration: str
    source: int
    """The index of the source file that sees it."""


class DeviceState(NamedTuple):
    """A device variable that a module and its later instances share: see device_state.py."""

    source: int
    name: str
    symbol: str
    is_local: bool
    """Whether it is a static variable of a function."""
    table: str
    slot: int


class Resources(NamedTuple):
    """What a kernel takes of a GPU, for the first architecture of its build."""

    symbol: str
    registers: int
    local: int
    """The bytes of a thread's local arrays and spilled registers."""


class Demands(NamedTuple):
    """What a kernel needs of its launches."""

    symbol: str
    is_cooperative: bool
    """Whether it has a barrier for the whole grid."""
    cluster: tuple[int, ...]
    """Its __cluster_dims__, or nothing."""


class Binary(NamedTuple):
    """Machine code: that of one file's kernels alone, or else a shared library with host code."""

    sources: tuple[int, ...]
    signatures: tuple[Signature, ...]
    variables: tuple[Variable, ...] = ()
    state: tuple[DeviceState, ...] = ()
    instance: str = ""
    """The symbol of the template instance that was asked for."""
    cubins: tuple[bytes, ...] = ()
    """One for each architecture, unless `library` holds them."""
    ptx: tuple[bytes, ...] = ()
    """In a bundle: for the GPUs after those of `cubins`, or of each file of `cpu_libraries`."""
    on_cpu: bool = False
    lacks_gpu: bool = False
    """As in Request."""
    cpu_libraries: tuple[bytes, ...] = ()
    """Its kernels for the CPU: a shared library for each CUDA file, or one if it is relocatable."""
    library: bytes = b""
    trampolines: bytes = b""
    """A shared library that can call each host function of `signatures`."""
    trampoline_symbols: tuple[tuple[str, str], ...] = ()
    """In a bundle: each host function's symbol, with that of its trampoline."""
    needed: tuple[str, ...] = ()
    """The user's shared libraries that `library` is linked with."""
    needed_names: tuple[str, ...] = ()
    """In a bundle, which has no paths: the SONAME of each library that `library` needs."""
    aliases: tuple[tuple[str, str], ...] = ()
    """Pairs of a path prefix in the debug information and the real one that it stands for."""
    token: str = ""
    """Names this very library, for instances to link with."""
    has_shim: bool = False
    """Whether the library has device code, and so support/runtime_shim.c."""
    relocatable: bool = False
    """Whether its device code is linked across files."""
    adds_variables: bool = False
    """Whether it is an instance with host variables that its module lacks."""
    only_launches: bool = False
    """Whether it is an extension that gives the GPU no work but launches and PyTorch's own."""
    parameter_names: tuple[tuple[int, tuple[str, ...]], ...] = ()
    """For an extension: see light/parameters.py."""
    obstacles: tuple[tuple[int, str], ...] = ()
    """For an extension: see light/state.py."""
    globals: tuple[Global, ...] = ()
    bounds: Bounds = "off"
    checks: tuple[Checks, ...] = ()
    resources: tuple[Resources, ...] = ()
    demands: tuple[Demands, ...] = ()
    """On a GPU, those of the kernels that have any."""
    originals: tuple[tuple[int, bytes], ...] = ()
    """The index and the packed PTX of each CUDA file: see checking.py."""
    unnamed: tuple[str, ...] = ()
    """Kernels that handrail must be able to launch, even if they have no signature."""


class Wrapper(NamedTuple):
    """Binds some functions that have tensors: see light/wrapping.py."""

    symbols: tuple[str, ...]
    binary: Binary


class Snapshot(NamedTuple):
    """The user's headers as a build saw them."""

    headers: dict[str, bytes]
    """By their real paths."""
    links: dict[str, str]
    """The real path behind each that an #include line led to."""
    named: dict[str, str]
    """The real path of each folder and file that the compilers were told of."""
    stamps: Stamps


class Build(NamedTuple):
    binaries: tuple[Binary, ...]
    warnings: tuple[str, ...] = ()
    templates: tuple[Template, ...] = ()
    snapshot: Snapshot | None = None
    """Only if it has templates."""
    token: str = ""
    """Names this very build, in the cache keys of its instances."""
    extension: str = ""
    """Its name, if it was built with the light headers."""
    pytorch: str = ""
    """The version whose operations those declared."""
    obstacle: str = ""
    """Why the light headers gave no binary, if PyTorch's own still might."""
    headers: tuple[tuple[str, bytes], ...] = ()
    """The path and digest of each of the user's."""
    wrappers: tuple[Wrapper, ...] = ()
    """In a bundle, which cannot compile them on first use."""

    def __str__(self) -> str:
        """What it offers, one line each, in C."""
        lines = [
            f"{each};" + (f"  // cannot be called: {each.problem}" if each.problem else "")
            for binary in self.binaries
            for each in binary.signatures
        ]
        lines += [f"{each.declaration};" for each in self.templates]
        lines += [
            f"{each};" for binary in self.binaries for each in (*binary.variables, *binary.globals)
        ]
        return "\n".join(dict.fromkeys(lines))


class Dependencies(NamedTuple):
    """What a shared library asks of the dynamic loader."""

    soname: str = ""
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    searches_first: bool = False
    """Whether `rpath` comes before LD_LIBRARY_PATH."""
    unique_constants: tuple[tuple[str, bytes], ...] = ()
    """The symbol and value of each that is one for the whole process."""


class Header(NamedTuple):
    """What a C file sees once it has included a header."""

    path: str
    functions: Mapping[str, Signature]
    aliases: dict[str, str]
    """Macros that stand for functions."""
    constants: dict[str, int | float | str]
    types: Mapping[str, CType]
    trampolines: bytes
    variables: Mapping[str, Global]
