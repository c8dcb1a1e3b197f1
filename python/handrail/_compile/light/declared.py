"""Which names a source would see under PyTorch's own headers.

Those take a moment to preprocess and far longer to compile, so this reads their text. Each answer
errs towards "declared".
"""

import os
import re
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cached_property

from handrail._compile.light import pytorch
from handrail._compile.tools import host, nvcc
from handrail._compile.tools.workspace import Unit, Workspace

_MARKER = re.compile(r'^# \d+ "(.*)".*', re.MULTILINE)
_MACRO = re.compile(r"^#define (\w+)(\([^)]*\))?(.*)", re.MULTILINE)
_NOT_CODE = re.compile(r"""\n#.*|R"(\w*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_PARENTHESES = re.compile(r"\((?!\s*[*&])[^()]*\)")  # other than a declarator's, as in (*name)
_OPENS = re.compile(r"\b(?:(inline\s+)?namespace\b\s*(?!__attribute__)(\w*)|extern\s*$)")
_PLAIN_ENUM = re.compile(r"\benum\b(?!\s+(class|struct)\b)")
_TENSOR = re.compile(r"\bclass\b.*\bTensor(Base)?\b", re.DOTALL)


def folders() -> list[str]:
    """Those that PyTorch's builder adds to the search for headers."""
    root = f"{pytorch.folder()}/include"
    return [root, f"{root}/torch/csrc/api/include", sysconfig.get_path("include")]


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def by_headers(space: Workspace, index: int) -> Iterator["Declared"]:
    """One for each pass over source `index`. Raises CompileError if one fails."""
    searched = [f"-I{space.alias(each)}" for each in folders()]
    if space.sources[index].language != "cuda":
        output, _ = host.compile_object(space, Unit(index), [*searched, "-E", "-dD"])
        yield Declared(space, os.fsdecode(output.read_bytes()))
        return
    for side in ("-dD", "-dD,-U__CUDA_ARCH__"):
        options = [*searched, f"-Xcompiler={side}"]
        yield Declared(space, nvcc.Nvcc(space).preprocess(Unit(index), *options))


class Declared:
    """By the headers that are not the user's, in the output of a preprocessor with -dD."""

    def __init__(self, space: Workspace, output: str) -> None:
        parts = _MARKER.split(output)
        paths, texts = parts[1::2], parts[2::2]
        roots = tuple(map(os.path.realpath, folders()))
        real = {path: os.path.realpath(space.unalias(path)) for path in set(paths)}
        is_pytorchs = {path: real[path].startswith(roots) for path in real}
        is_own = {path: bool(space.own_file(path)) and not is_pytorchs[path] for path in real}
        self._text = "".join(x for path, x in zip(paths, texts, strict=True) if not is_own[path])
        self._macros: dict[str, list[tuple[str, str]]] = {}
        for name, parameters, body in _MACRO.findall(self._text):
            self._macros.setdefault(name, []).append((parameters, body))
        theirs = (x for path, x in zip(paths, texts, strict=True) if is_pytorchs[path])
        self.pytorchs_macros = {each[0] for each in _MACRO.findall("".join(theirs))}

    def by_macros(self, used: Iterable[str]) -> set[str]:
        """Every macro's name, and all that the `used` words may expand to."""
        pending, reached = list(used), set[str]()
        while pending:
            for parameters, body in self._macros.get(pending.pop(), ()):
                new = words(body) - words(parameters) - reached
                reached |= new
                pending += new
        return reached | set(self._macros)

    def anywhere(self, name: str) -> bool:
        return _has(self._code, name)

    def in_a_namespace(self, name: str) -> bool:
        """A friend is there too."""
        is_friend = re.search(rf"friend\b[^;{{}}]*?\b{name}\s*\(", self._code)
        return bool(is_friend) or _has(self._scopes["global"] + self._scopes["named"], name)

    def globally(self, name: str) -> bool:
        if "using namespace" in self._scopes["global"]:
            return self.in_a_namespace(name)
        return _has(self._scopes["global"], name)

    def in_tensor(self, name: str) -> bool:
        """Its public members are functions and types."""
        body = self._scopes["tensor"]
        return not body or bool(re.search(rf"\b{name}\s*[(;{{]|\busing {name}\b", body))

    @cached_property
    def _code(self) -> str:
        return _NOT_CODE.sub(" ", self._text)

    @cached_property
    def _scopes(self) -> dict[str, str]:
        """The text of each kind of scope, without parameters and the bodies in it."""
        code, end, depth = self._code, 0, 0
        found: dict[str, list[str]] = {"global": [], "named": [], "tensor": [], "other": []}
        scopes, body = ["global"], "other"
        for brace in re.finditer(r"[{}]", code):
            if depth:
                depth += 1 if brace[0] == "{" else -1
                if depth == 0:
                    found[body].append(code[end : brace.start()])
                    end = brace.end()
                continue
            text, end = code[end : brace.start()], brace.end()
            found[scopes[-1]].append(_PARENTHESES.sub(" ", text))
            head = text.rpartition(";")[2]
            if brace[0] == "}":
                scopes = scopes[:-1] or scopes
            elif opened := _OPENS.search(head):
                scopes.append("named" if opened[2] and not opened[1] else scopes[-1])
            elif _PLAIN_ENUM.search(head):
                depth, body = 1, scopes[-1]
            else:
                depth, body = 1, "tensor" if _TENSOR.search(head) else "other"
        found[scopes[-1]].append(code[end:])
        return {kind: " ".join(texts) for kind, texts in found.items() if kind != "other"}


def _has(text: str, name: str) -> bool:
    """With the name first, the search is many times quicker than with a word boundary first."""
    return bool(re.search(rf"{name}\b(?<!\w{name})", text))
