"""Makes GCC describe a header, by compiling lines of C that each ask one question.

GCC's debug information has a declared function only if it is used, and no macro's value. So probes
take each function's address, and give each macro to an enumerator. GCC tells parameters' names
only for a definition, so other probes define a twin of each function with the same parameter list.
"""

import ctypes
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from handrail._compile.signatures import questions
from handrail._compile.source import outline
from handrail._compile.tools import locate
from handrail._compile.tools.workspace import Workspace

MACRO = "hr_macro_"
REAL = "hr_real_"
VARIABLE = "hr_variable_"

_TWIN = "hr_twin_"
# From -aux-info: "/* zlib.h:250:NC */ extern int deflate (z_streamp, int);". F marks a definition.
_LISTED = re.compile(r"/\* (.*?):\d+:[NO]([CF]) \*/ .*?(\w+)(?: \((?!\*)|;)", re.ASCII)
# A definition's line ends with its parameters: "/* (size, out) int size; float *out; */".
_TWIN_LISTED = re.compile(rf"{_TWIN}(\w+) .*; /\* \(([^)]*)\)(.*)\*/", re.ASCII)
_IDENTIFIER = re.compile(r"(?<![\w'\\])[A-Za-z_]\w*", re.ASCII)
_BUILT_IN = {
    "char",
    "short",
    "int",
    "long",
    "float",
    "double",
    "void",
    "_Bool",
    "signed",
    "unsigned",
    "sizeof",
    "_Alignof",
    "__builtin_offsetof",
}
_OBJECT_MACRO = re.compile(r"^#define ([A-Za-z]\w*) (.+)$", re.ASCII | re.MULTILINE)
_EXPANSION = re.compile(rf"^{MACRO}(\w+) (.+)$", re.ASCII | re.MULTILINE)
_EXPRESSION = re.compile(r"(?:[\w ()+*/%<>=!&|^~?:,-]|'(?:\\.|[^\\'])+')+", re.ASCII)
_REAL = re.compile(
    r"(?<![\w.])(?:0[xX][\da-fA-F.]+[pP][-+]?\d+|(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)\w*"
)
_REAL_BUILT_IN = re.compile(r"\b__builtin_(?:inf|huge_val|nan)\w*\s*\((?:\"\")?\)")
_INTEGER_CAST = re.compile(r"\([\w ]*(?:int|long|short|char|unsigned|_t) ?\)")
_EXTERN = re.compile(r"\bextern\b([^;{}]*);")
_STRING = re.compile(r'"[^"\\]*"')
_BEFORE_LIST = re.compile(r"\b(\w+)\s*(?:\)\s*)?(?=\()", re.ASCII)
_PARENTHESIS = re.compile(r"[()]")


class Probed(NamedTuple):
    binary: bytes
    """A shared library that is only read."""
    functions: dict[str, list[str]]
    """Each with the names of its parameters, as far as they are known. An unnamed one is ""."""
    macros: dict[str, str]
    """Fully expanded."""
    lists: dict[str, str]
    """The text of each function's parameters, in its parentheses."""
    compile_with: questions.Compile


def probe(space: Workspace, header: str, root: str) -> Probed:
    flags, source = space.flags, space.folder / "header.c"
    compiler: list[str | Path] = [locate.gcc(), *flags.host, *flags.standard("c"), "-w", "-O0"]
    command = [*compiler, *flags.macros, *(f"-I{folder}" for folder in flags.include_dirs)]
    command += [f"-idirafter{folder}" for folder in (root, *locate.cuda_include_dirs(header))]
    command += [word for each in (*flags.first_headers, header) for word in ("-include", each)]
    command += ["-fno-canonical-system-headers", source]  # So that links stay in the make rule.
    listing, rule = space.folder / "functions", space.folder / "header.d"

    def run(arguments: list[str | Path]) -> bytes:
        return space.jobs.run(arguments).output

    source.touch()
    defining = space.jobs.submit(run, [*command, "-E", "-dM"])
    run([*command, "-fsyntax-only", "-aux-info", listing, "-MD", "-MF", rule])
    space.note_dependencies(rule)
    functions = _functions(_text(listing.read_bytes()), header)

    defined = _OBJECT_MACRO.findall(_text(defining.result()))
    names = [
        name
        for name, body in defined
        if _STRING.fullmatch(body) or _is_expression(_as_integers(body))
    ]
    source.write_text("".join(f"{MACRO}{name} {name}\n" for name in ["", *names]))
    code, _, expanded = _text(run([*command, "-E", "-P"])).partition(f"{MACRO}\n")
    macros = {name: body.strip() for name, body in _EXPANSION.findall(expanded)}

    lists = _lists(code, functions)
    naming = space.jobs.submit(_parameter_names, space, compiler, code, lists)
    known = _BUILT_IN.union(_IDENTIFIER.findall(code)).difference(functions)
    lines = [f"void *hr_address_{name} = (void *){name};" for name in functions]
    lines += [
        f"enum {{ {MACRO}{name} = ({body}) }};"
        for name, body in macros.items()
        if _is_expression(plain := _as_integers(body))
        and known.issuperset(_IDENTIFIER.findall(plain))
        and (plain == body or _INTEGER_CAST.search(body))
    ]
    reals = (name for name, body in macros.items() if _is_real(body, known))
    lines += [f"double {REAL}{name} = ({macros[name]});" for name in reals]
    lines += [f"__typeof__({x}) *{VARIABLE}{x} = &{x};" for x in _variables(code, functions)]
    binary = space.folder / "probes.so"
    options = ["-g2", "-fno-lto", "-fno-eliminate-unused-debug-types", "-fPIC", "-shared"]
    linking = [*compiler, *options, "-nostdlib", "-o", binary]
    _compile(space, linking, binary.with_suffix(".i"), code, lines)
    named = naming.result()

    def compile_with(more: str) -> bytes:
        source.write_bytes(more.encode(errors="surrogateescape"))
        run([*command, "-c", "-fno-lto", "-o", source.with_suffix(".o")])
        return source.with_suffix(".o").read_bytes()

    parameters = {name: named.get(name, []) for name in functions}
    return Probed(binary.read_bytes(), parameters, macros, lists, compile_with)


def string_in(expansion: str) -> str | None:
    return expansion[1:-1] if _STRING.fullmatch(expansion) else None


def _text(output: bytes) -> str:
    return output.decode(errors="surrogateescape")


def _functions(listing: str, header: str) -> list[str]:
    """Leaves out reserved names, and those of the C library unless the header has no others."""
    by_file: dict[str, list[str]] = {}
    for file, form, name in _LISTED.findall(listing):
        if not name.startswith("_" if form == "F" else "__"):
            by_file.setdefault(file, []).append(name)
    standard = ctypes.CDLL("libm.so.6")  # A look-up reaches libc too.
    own = [
        names
        for file, names in by_file.items()
        if file == header or 2 * sum(hasattr(standard, name) for name in names) <= len(names)
    ]
    return list(dict.fromkeys(name for names in own or by_file.values() for name in names))


def _group_end(text: str, start: int) -> int | None:
    """The position after the parenthesis that closes the one at `start`."""
    depth = 0
    for found in _PARENTHESIS.finditer(text, start):
        depth += 1 if found[0] == "(" else -1
        if depth == 0:
            return found.end()
    return None


def _is_expression(text: str) -> bool:
    """Whether it stays inside a pair of parentheses, where it cannot harm another probe."""
    return bool(_EXPRESSION.fullmatch(text)) and _group_end(f"({text})", 0) == len(text) + 2


def _as_integers(text: str) -> str:
    return _REAL.sub("0", _REAL_BUILT_IN.sub("0", text))


def _is_real(body: str, known: set[str]) -> bool:
    """Whether it may be a floating constant."""
    plain = _as_integers(body)
    words = set(_IDENTIFIER.findall(plain))
    is_floating = plain != body or not words.isdisjoint(("float", "double"))
    return is_floating and _is_expression(plain) and known >= words


def _variables(code: str, functions: Iterable[str]) -> list[str]:
    """Leaves out those of the C library, unless the functions are its own too."""
    names: list[str] = []
    for declaration in _EXTERN.findall(code):
        head = outline.plain(re.sub(r"\b__asm__\s*\([^()]*\)", "", declaration))
        if "(" not in head or re.match(r"[^()]*\(\s*\*\s*\w+\s*[)\[]", head):
            names += map(outline.declared_name, outline.items(f"({head})"))
    standard, functions = ctypes.CDLL("libm.so.6"), set(functions)
    is_standard = 2 * sum(hasattr(standard, each) for each in functions) > len(functions)
    return [
        name
        for name in dict.fromkeys(names)
        if name[:1].isalpha()
        and name not in functions
        and (is_standard or not hasattr(standard, name))
    ]


def _lists(code: str, functions: Iterable[str]) -> dict[str, str]:
    """What stands in parentheses after each function's first mention, on one line."""
    wanted, lists = set(functions), {}
    for found in _BEFORE_LIST.finditer(code):
        if found[1] in wanted and (end := _group_end(code, found.end())):
            wanted.remove(found[1])
            lists[found[1]] = " ".join(code[found.end() : end].split())
    return lists


def _parameter_names(
    space: Workspace, compiler: list[str | Path], code: str, lists: dict[str, str]
) -> dict[str, list[str]]:
    listing = space.folder / "twins"
    lines = [f"void {_TWIN}{name}{listed} {{}}" for name, listed in lists.items()]
    command = [*compiler, "-fsyntax-only", "-aux-info", listing]
    _compile(space, command, listing.with_suffix(".i"), code, lines)
    found = {}
    for function, listed, declarations in _TWIN_LISTED.findall(_text(listing.read_bytes())):
        names = set(listed.split(", "))  # Out of order, if a parameter is unnamed.
        found[function] = [
            next(filter(names.__contains__, reversed(_IDENTIFIER.findall(declaration))), "")
            for declaration in declarations.split(";")[:-1]
        ]
    return found


def _compile(
    space: Workspace, command: list[str | Path], source: Path, code: str, lines: list[str]
) -> None:
    """Drops the lines that GCC refuses, such as those of macros that are not integers."""
    options = ["-fdiagnostics-color=never", "-fno-diagnostics-show-caret", "-fmax-errors=0"]

    def compile_with(more: str) -> None:
        source.write_bytes(f"{code}\n{more}".encode(errors="surrogateescape"))
        space.jobs.run([*command, *options, source])

    pieces = {at: f'# {at} "{questions.LABEL}"\n{line}\n' for at, line in enumerate(lines, 1)}
    questions.without_refused(compile_with, pieces)
