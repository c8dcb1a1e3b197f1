"""Imports, #includes and calls go downward through the layers, and never in a circle."""

import ast
import graphlib
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

# From the top down. A part may use itself and the rows below its own.
PYTHON_LAYERS = [
    "__main__",
    "_cli",
    "__init__ cpp_extension",
    "_call",
    "_ops _diagnose _bundles",
    "_frameworks _compile",
    "_types",
    "_native errors",
]
C_LAYERS = ["ext dropins", "call", "fault", "ops", "cpu cuda", "core", "include"]
# Calls that may close a circle, since they follow the nesting of a type: (caller, function).
RECURSIVE_CALLS = {("ext/call/convert.c", "hrpy_convert_pointer")}


def python_imports():
    """Pairs such as ("_cli/run", "_run/launch"), with those inside functions."""
    package = ROOT / "python" / "handrail"
    files = {path.relative_to(package).as_posix()[:-3]: path for path in package.rglob("*.py")}

    def module_of(name):
        path = "/".join(name.split(".")[1:])
        candidates = (path, f"{path}/__init__".lstrip("/"))
        found = [each for each in candidates if each in files or each == "_native"]
        return found[0] if found else module_of(name.rpartition(".")[0])

    pairs = set()
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = [prefix + each.name for each in node.names]
                pairs |= {(module, module_of(x)) for x in names if x.split(".")[0] == "handrail"}
    return pairs


def c_files():
    """The product's C and CUDA files, each with a name that starts with its part."""
    return {
        path: path.relative_to(base).as_posix()
        for base, folder in [(ROOT / "src", "."), (ROOT / "python", "ext"), (ROOT, "include")]
        for path in (base / folder).rglob("*")
        if path.suffix in (".c", ".h", ".cu", ".cuh")
    }


def c_includes():
    """Pairs such as ("ops/matmul/matmul.c", "cuda/backend.h")."""
    names = c_files()
    pairs = set()
    for path, name in names.items():
        for header in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text("utf-8"), re.M):
            tried = [
                (each / header).resolve()
                for each in (path.parent, ROOT / "src", ROOT / "python", ROOT / "include")
            ]
            pairs.update([(name, names[each]) for each in tried if each in names][:1])
    return pairs


def c_calls():
    """Triples such as ("ops/placement.c", "hri_copy", "cuda/copy.c"), from the build's objects."""
    names, homes, needs = c_files(), {}, set()
    for entry in json.loads((ROOT / "build" / "compile_commands.json").read_bytes()):
        name = names.get(Path(entry["file"]).resolve())
        if name is None:
            continue
        words = shlex.split(entry["command"])
        command = ["nm", "--portability", "--extern-only", words[words.index("-o") + 1]]
        for line in subprocess.check_output(
            command, cwd=entry["directory"], text=True
        ).splitlines():
            symbol, letter = line.split()[:2]
            if letter in "Uw":
                needs.add((name, symbol))
            elif symbol != "dlsym":  # A drop-in replaces it, but callers mean the C library's.
                homes[symbol] = name
    return {(name, symbol, homes[symbol]) for name, symbol in needs if symbol in homes}


def upward(pairs, layers):
    row = {part: index for index, parts in enumerate(layers) for part in parts.split()}
    found = []
    for pair in sorted(pairs):
        user, used = (each.partition("/")[0] for each in pair)
        assert {user, used} <= row.keys(), f"give {user} and {used} a layer each"
        if user != used and row[used] <= row[user]:
            found.append(pair)
    return found


def circle(pairs):
    sorter = graphlib.TopologicalSorter()
    for user, used in sorted(pairs):
        sorter.add(user, used)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_python_imports():
    pairs = python_imports()
    assert upward(pairs, PYTHON_LAYERS) == []
    assert circle(pairs) == []


def test_c_includes():
    pairs = c_includes()
    assert {("ops/matmul/matmul.c", "ops/operation.h"), ("ext/ext.c", "ext/ext.h")} <= pairs
    assert upward(pairs, C_LAYERS) == []
    assert circle(pairs) == []


@pytest.mark.skipif(
    not (ROOT / "build" / "compile_commands.json").exists(), reason="needs `make build`"
)
def test_c_calls():
    calls = c_calls()
    assert ("ops/matmul/dispatch.c", "hri_cpu_product", "ops/matmul/cpu/product.c") in calls
    assert {(user, symbol) for user, symbol, _ in calls} >= RECURSIVE_CALLS
    pairs = {(user, used) for user, symbol, used in calls if (user, symbol) not in RECURSIVE_CALLS}
    assert upward(pairs, C_LAYERS) == []
    assert circle(pairs) == []


def test_operators_stand_alone():
    for user, used in c_includes():
        if used.startswith("ops/") and used.count("/") > 1 and not user.startswith("ext/"):
            assert user.split("/")[:2] == used.split("/")[:2], f"{user} includes {used}"
