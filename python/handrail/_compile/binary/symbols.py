"""Reads the symbol tables of cubins, object files and shared libraries."""

from collections.abc import Iterable
from pathlib import Path

from handrail._compile.binary import elf, names
from handrail._compile.binary.elf import Elf, ElfError
from handrail._compile.binary.object_file import ObjectFile
from handrail._compile.products import Dependencies
from handrail._compile.tools.workspace import Unit

PROBE = "hr_probe"
"""A generated function that refers to one instance of a template."""


def is_shared_library(path: str) -> bool:
    with Path(path).open("rb") as file:
        start = file.read(18)
    return start[:4] == b"\x7fELF" and start[16:] == b"\3\0"


def undefined(objects: Iterable[Path]) -> set[str]:
    """What object files use and none of them defines."""
    found = [each for path in objects for each in ObjectFile(path.read_bytes()).symbols]
    return {each.name for each in found} - {each.name for each in found if each.section}


def dependencies(path: str) -> Dependencies:
    """Empty for a file that the loader will refuse."""
    try:
        library = Elf(Path(path))
        older, newer = library.dynamic("rpath"), library.dynamic("runpath")
        return Dependencies(
            "".join(library.dynamic("soname")),
            tuple(library.dynamic("needed")),
            tuple(folder for each in newer or older for folder in each.split(":")),
            not newer,
            tuple(library.unique_constants()),
        )
    except ElfError:
        return Dependencies()


def with_probe(unit: Unit, instance: str) -> Unit:
    """`unit`, with host code that gives the address of `instance`, if there is one."""
    visible = 'extern "C" __attribute__((visibility("default")))'
    probe = f"{visible} void *{PROBE}() {{ return (void *)&{instance}; }}\n"
    return unit._replace(after=unit.after + probe) if instance else unit


def device_symbols(cubin: bytes) -> tuple[set[str], set[str]]:
    """The kernels and the variables. Only a kernel has a constant bank for its parameters."""
    file, bank = ObjectFile(cubin), ".nv.constant0."
    kernels = {name.removeprefix(bank) for name in file.section_names() if name.startswith(bank)}
    defined = (each for each in file.symbols if each.section)
    return kernels, {each.name for each in defined if each.type not in (elf.FUNCTION, elf.SECTION)}


def probed(content: bytes, name: str) -> str:
    """The symbol of the function `name` that PROBE refers to, or "" if there is none.

    Each function must have its own section, so that a reference to a local one shows its name.
    """
    file = ObjectFile(content)
    for index, section in enumerate(file.section_names()):
        is_probes = section in (f".rela.text.{PROBE}", f".rel.text.{PROBE}")
        for relocation in file.relocations(index) if is_probes else ():
            symbol = file.symbols[relocation.symbol]
            found = symbol.name
            if symbol.type == elf.SECTION:
                found = file.section_name(symbol.section).removeprefix(".text.")
            if names.split(found)[0].rpartition("::")[2] == name.rpartition("::")[2]:
                return found
    return ""
