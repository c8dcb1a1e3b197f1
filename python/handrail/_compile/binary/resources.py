"""What each kernel of a cubin takes of a GPU."""

import struct

from handrail._compile.binary.object_file import ObjectFile
from handrail._compile.products import Resources

_WITH_LENGTH, _STACK_SIZE, _REGISTER_COUNT = 4, 0x12, 0x2F


def of_kernels(cubin: bytes) -> dict[str, Resources]:
    file = ObjectFile(cubin)
    sizes = dict(zip(file.section_names(), (each.size for each in file.sections), strict=True))
    records, at = file.section(".nv.info") if ".nv.info" in sizes else b"", 0
    found: dict[tuple[int, str], int] = {}
    while at < len(records):
        form, attribute, length = struct.unpack_from("<BBH", records, at)
        if form == _WITH_LENGTH and attribute in (_STACK_SIZE, _REGISTER_COUNT):
            symbol, value = struct.unpack_from("<Ii", records, at + 4)
            found[attribute, file.symbols[symbol].name] = max(value, 0)
        at += 4 + length * (form == _WITH_LENGTH)
    return {
        name: Resources(name, count, found.get((_STACK_SIZE, name), 0))
        for (attribute, name), count in found.items()
        if attribute == _REGISTER_COUNT and f".nv.constant0.{name}" in sizes
    }
