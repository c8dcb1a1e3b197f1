"""Sorts the user's flags by the tool that each is meant for."""

import os
import re
from collections.abc import Iterator

from handrail._compile.light import pytorch
from handrail._compile.request import Language, Request
from handrail._compile.source import paths
from handrail.errors import ArgumentError

_TAKES_VALUE = ("-D", "-U", "-I", "-L", "-l")
_LONG_FORMS = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--system-include": "-I",
    "-isystem": "-I",
    "--library-path": "-L",
    "--library": "-l",
}
_LIBRARY_FILE = re.compile(r"[^-@].*\.(a|o|so(\.\d+)*)")
_FOR_HOST = re.compile(r"-(O|g$|g[0-3d]|W|pthread$|pedantic|f(?!mad|tz)|m(?!axrregcount|64))")
_ARCHITECTURE = re.compile(r"--?(arch|gencode|generate-code|gpu-architecture|code)(=|$)")
_NOT_FOR_DEBUG = re.compile(r"--ptxas-options|--?dopt=|-G$")
_WITH_LINES = {"-lineinfo", "--generate-line-info", "-G", "--device-debug"}
_UNKNOWN_TO_NVRTC = re.compile(r"--?(expt-relaxed-constexpr|(expt-)?extended-lambda)$")


class Flags:
    def __init__(self, request: Request) -> None:
        self.macros = [] if request.bindings_only else ["-DHANDRAIL=1"]
        self.include_dirs = list(request.include_dirs)
        self.first_headers: list[str] = []
        """Included before each source: absolute paths, or names to search for."""
        self.library_dirs: list[str] = []
        self.libraries = list(request.libraries)
        self.host: list[str] = []
        self.linker: list[str] = []
        self.cuda: list[str] = []
        self.host_compiler = ""
        """For nvcc, if a flag names one."""
        self.quiet = False
        """Whether to show no warnings. nvcc still gives them, since some are grounds to refuse."""
        self._folder = request.folder
        self._standards: list[str] = []
        self._has_cuda = bool(request.architectures)
        flags: Iterator[str] = filter(None, request.flags)
        if request.extension:
            flags = iter([*pytorch.flags(request.extension, self._has_cuda), *flags])
            if request.on_cpu and any(each.language == "cuda" for each in request.sources):
                self.macros.append("-DHR_CPU_DEVICE=1")
        for flag in flags:
            self._add(flag, flags)
        # The driver may be absent, so known_libraries.py stands in for it.
        self.libraries = [each for each in self.libraries if each != "cuda"]

    def _add(self, flag: str, rest: Iterator[str]) -> None:
        name, _, value = flag.partition("=")
        if name in _LONG_FORMS:
            self._add_valued(_LONG_FORMS[name], value or _value_of(flag, rest))
        elif flag.startswith("-isystem"):
            self._add_valued("-I", flag.removeprefix("-isystem"))
        elif name in ("-include", "--include", "--pre-include"):
            self._add_first_header(value or _value_of(flag, rest))
        elif flag.startswith("@") or name in ("-optf", "--options-file"):
            raise ArgumentError(
                f"flags has {flag}, which reads flags from a file. List them instead."
            )
        elif _LIBRARY_FILE.fullmatch(flag):
            self.libraries.append(flag)
        elif flag.startswith(_TAKES_VALUE) and flag != "-lineinfo":
            self._add_valued(flag[:2], flag[2:] or _value_of(flag, rest))
        elif name in ("-Xcompiler", "--compiler-options"):
            self.host += re.split(r"[, ]+", (value or _value_of(flag, rest)).strip())
        elif name in ("-Xptxas", "--ptxas-options"):
            self.cuda.append(f"--ptxas-options={value or _value_of(flag, rest)}")
        elif name in ("-Xlinker", "--linker-options"):
            self.linker.append(f"-Wl,{value or _value_of(flag, rest)}")
        elif name in ("-ccbin", "--compiler-bindir"):
            self.host_compiler = value or _value_of(flag, rest)
        elif name in ("-std", "--std"):
            self._standards.append(f"-std={value or _value_of(flag, rest)}")
        elif _ARCHITECTURE.match(flag):
            raise ArgumentError(f'flags has {flag}. Choose the GPU with arch="sm_90" instead.')
        elif flag.startswith("-Wl,"):
            self.linker.append(flag)
        elif flag in ("-w", "--disable-warnings"):
            self.host.append("-w")
            self.quiet = True
        elif _FOR_HOST.match(flag) or not self._has_cuda:
            self.host.append(flag)
        else:
            self.cuda.append(flag)

    def _add_valued(self, option: str, value: str) -> None:
        if option == "-l":
            self.libraries.append(value)
        elif option in ("-I", "-L"):
            folders = self.include_dirs if option == "-I" else self.library_dirs
            folders.append(paths.absolute(value, self._folder))
        elif "\n" in value:
            raise ArgumentError(f"flags has {option + value!r}. Keep a macro on one line.")
        else:
            self.macros.append(option + value)

    def _add_first_header(self, name: str) -> None:
        path = paths.absolute(name, self._folder)
        if re.search(r'["\n]', os.path.basename(name) if os.path.isfile(path) else name):
            raise ArgumentError(f"flags includes {name!r}, which no #include line can name.")
        self.first_headers.append(path if os.path.isfile(path) else name)

    def named_files(self) -> list[str]:
        """Files that the flags hand straight to a tool, such as an archive or a linker script."""
        flags = (*self.host, *self.linker, *self.cuda)
        words = [word.removeprefix("@") for flag in flags for word in re.split("[,=]", flag)]
        folders = [*self.library_dirs, *(word[2:] for word in words if word.startswith("-L"))]
        for name in [word[2:] for word in words if word.startswith("-l")]:
            files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
            words += [os.path.join(folder, file) for folder in folders for file in files]
        return list(filter(os.path.isfile, (paths.absolute(word, self._folder) for word in words)))

    def standard(self, language: Language) -> list[str]:
        """The -std flag that suits `language`, if there is one."""
        return [each for each in self._standards if ("++" in each) == (language != "c")][-1:]

    def lower_standard(self) -> bool:
        """Puts C++17 in place of PyTorch's C++20, unless the user chose. Says whether it did."""
        lowered = self._standards == ["-std=c++20"]
        if lowered:
            self._standards = ["-std=c++17"]
        return lowered

    def nvcc(self, debug: bool) -> list[str]:
        """`debug` is for the build that is only read. It cannot be optimised."""
        if debug:
            return [*(flag for flag in self.cuda if not _NOT_FOR_DEBUG.match(flag)), "-G"]
        # Reports of overruns and races need the lines. They change no machine code.
        return self.cuda if _WITH_LINES.intersection(self.cuda) else [*self.cuda, "-lineinfo"]

    def nvrtc(self, debug: bool) -> list[str]:
        return [flag for flag in self.nvcc(debug) if not _UNKNOWN_TO_NVRTC.match(flag)]

    @property
    def relocatable(self) -> bool:
        """Whether device code is linked across files."""
        return bool(re.search(r"-(rdc|relocatable-device-code)[= ]true", " ".join(self.cuda)))


def _value_of(flag: str, rest: Iterator[str]) -> str:
    value = next(rest, "")
    if not value:
        raise ArgumentError(f"flags ends in {flag}. Give it a value.")
    return value
