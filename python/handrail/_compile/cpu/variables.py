"""The C of global and constant variables, with their initial values."""

import re
import struct

from handrail._compile.binary import names
from handrail._compile.cpu.program import Datum, Routine
from handrail._compile.cpu.spelling import string
from handrail._compile.ptx import model
from handrail.errors import CompileError

# Such as "generic(table)+8", or "0xFF00(generic(table))" for one byte of an address.
_ADDRESS = re.compile(r"(?:(0[xX]\w+)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\s*\+\s*(\d+))?\)?")
_ALIGNMENT = 256  # Code may count on a GPU's, which is more than it asks for.


def short_name(symbol: str) -> str:
    """Without the function that declares it."""
    return names.demangle(symbol).rpartition(")::")[2]


def _number(item: str, kind: str) -> int | None:
    if item[:2].lower() in ("0f", "0d"):
        return int(item[2:], 16)
    if kind in ("f32", "f64"):
        return int.from_bytes(struct.pack(">f" if kind == "f32" else ">d", float(item)))
    return model.integer(item)


def _patch(datum: Datum, item: str, at: int) -> str:
    """A statement that stores an address."""
    parts = _ADDRESS.fullmatch(item)
    found = parts and datum.unit.find(parts[2])
    if not parts or not found or (isinstance(found, Datum) and found.variable.space == "shared"):
        if parts and parts[2] == "__cxa_pure_virtual":
            return ""
        raise CompileError(
            f"{short_name(datum.variable.name)} starts with the value {item}, which the CPU "
            "device cannot give it."
        )
    if isinstance(found, Routine) and found.function.is_kernel:
        return ""  # A launch through it is refused.
    suffix = "_callable" if isinstance(found, Routine) else ""
    value = f"((uint64_t)&{found.name}{suffix} + {parts[3] or 0})"
    if parts[1]:
        return f"{datum.name}[{at}] = {value} >> {int(parts[1], 16).bit_length() - 8};"
    return f"__builtin_memcpy({datum.name} + {at}, &(uint64_t){{{value}}}, 8);"


class Storage:
    def __init__(self, datum: Datum) -> None:
        variable, content = datum.variable, bytearray()
        width = model.bits(variable.type) // 8
        self.patches = []
        """Statements to run when the library is loaded."""
        for item in filter(None, map(str.strip, re.split(r"[{},]", variable.value))):
            number = _number(item, variable.type)
            if number is None:
                self.patches.append(_patch(datum, item, len(content)))
            content += ((number or 0) % 256**width).to_bytes(width, "little")
        size = variable.size or len(content)
        value = f" = {string(bytes(content))}" if any(content) else ""
        alignment = max(variable.alignment, _ALIGNMENT)
        self.declaration = f"extern char {datum.name}[];"
        self.definition = f"_Alignas({alignment}) char {datum.name}[{max(size, 1)}]{value};"
        described = f"{string(variable.name)}, {string(short_name(variable.name))}"
        self.entry = f"{{{described}, {datum.name}, {size}}},"
