"""Which bytes each instruction reads and writes."""

import re
from collections.abc import Callable
from typing import NamedTuple

from handrail._compile.bounds.reading import Reading
from handrail._compile.bounds.values import Value
from handrail._compile.ptx import model
from handrail._compile.ptx.flow import Block
from handrail._compile.ptx.model import Instruction

_SPACES = ("global", "shared", "local", "const", "param")
_PLAIN = ("ld", "ldu", "st", "atom", "red")
# These have addresses, but cannot stray, or have their extents from the hardware.
_HARMLESS = re.compile(
    r"(prefetchu?|applypriority|createpolicy|fence|tex|tld4|txq|suld|sust|sured|suq|mbarrier"
    r"|cp\.async\.mbarrier|cp\.async\.bulk\.prefetch)\."
)
WARP_WIDE = ("wmma", "ldmatrix", "stmatrix")


class Access(NamedTuple):
    block: Block
    at: int
    pointer: Value
    """The address as the instruction has it, less any constant."""
    address: Value
    width: int
    """0 if it is not known."""
    alignment: int
    space: str
    """Empty for a generic address."""
    writes: bool
    condition: Value | None
    unit: int = 0
    """The bytes in each of the numbers that it moves, if it shows that."""
    only_writes: bool = False
    """Whether it is a plain store, and not an atomic."""


class AccessReader:
    """`is_used` says whether any instruction reads a register."""

    def __init__(self, values: Reading, is_used: Callable[[str], bool]) -> None:
        self._values, self._is_used = values, is_used

    def read(self, block: Block, at: int, instruction: Instruction) -> list[Access]:
        addresses = [each for each in instruction.operands if each[0] == "["]
        if not addresses or _HARMLESS.match(instruction.op):
            return []
        words = instruction.op.split(".")
        spaces = [word.partition(":")[0] for word in words if word.startswith(_SPACES)] + [""] * 2
        if spaces[0] == "param":
            return []
        values, guard = self._values, instruction.guard
        whole = []
        for index, (text, space) in enumerate(zip(addresses[:2], spaces, strict=False)):
            base, offset = model.address(text) or ("0", 0)
            pointer = values.operand(at, base, 32 if space == "shared" else 64)
            address = values.add(pointer, values.number(offset, pointer.bits))
            writes = index == 0 and not instruction.op.startswith(("ld", "wmma.load"))
            condition = values.operand(at, guard, 1) if guard else None
            whole.append(Access(block, at, pointer, address, 0, 1, space, writes, condition))
        if words[0] in _PLAIN and not {"async", "bulk"} & set(words):
            return [self._plain(whole[0], instruction, words)]
        if words[0] in ("ldmatrix", "stmatrix") and "m8n8" in words:
            return [self._rows(whole[0], words)]
        if words[0] == "wmma":
            return self._tile(whole[0], instruction, words)
        if words[:2] == ["cp", "async"] and words[2] in ("ca", "cg"):
            return self._copy(whole[0], whole[1], instruction)
        if words[0] == "cp" and not {"tensor", "multicast::cluster", "cp_mask"} & set(words):
            size = values.operand(at, instruction.operands[2], 32)
            return [part for each in whole for part in self._sized(each, size, 16)]
        return whole

    def _plain(self, access: Access, instruction: Instruction, words: list[str]) -> Access:
        size = next(filter(None, map(model.bits, reversed(words))), 0) // 8
        lanes = next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
        access = access._replace(width=size * lanes, alignment=size * lanes or 1)
        access = access._replace(unit=size, only_writes=words[0] == "st")
        if access.writes or lanes == 1:
            return access
        # The compiler may widen a load past an array's end, to where its alignment makes it safe.
        targets = model.elements(instruction.operands[0])
        used = [lane for lane, name in enumerate(targets) if self._is_used(name)]
        return access._replace(width=size * (max(used, default=0) + 1)) if targets[1:] else access

    def _rows(self, access: Access, words: list[str]) -> Access:
        """Each of a warp's first threads gives the address of one row."""
        values, rows = self._values, 8 if "x1" in words else 16 if "x2" in words else 32
        if rows < 32:
            lane = values.get("symbol", 32, detail="%laneid")
            access = self._only_if(
                access, values.get("setp.lt.u32", 1, lane, values.number(rows, 32))
            )
        return access._replace(width=16, alignment=16)

    def _tile(self, access: Access, instruction: Instruction, words: list[str]) -> list[Access]:
        """Its first line and its last."""
        values, bits = self._values, model.bits(words[-1])
        m, n, k = map(int, re.findall(r"\.m(\d+)n(\d+)k(\d+)", instruction.op)[0])
        lines, length = {"a": (m, k), "b": (k, n)}.get(words[2], (m, n))
        if "col" in words:
            lines, length = length, lines
        stride = values.operand(access.at, (*instruction.operands, str(length))[2], 32)
        wide, step = access.address.bits, (lines - 1) * bits // 8
        if bits < 8:
            stride, step = (
                values.get("shr.u32", 32, stride, values.number(3, 32)),
                (lines - 1) * bits,
            )
        distance = values.multiply(values.resized(stride, wide), values.number(step, wide))
        unit = max(bits // 8, 1)
        first = access._replace(width=length * bits // 8, alignment=unit, unit=unit)
        return [first, first._replace(address=values.add(first.address, distance))]

    def _copy(self, to: Access, source: Access, instruction: Instruction) -> list[Access]:
        """cp.async may be told to read less than it writes, or nothing."""
        values, size = self._values, model.integer(instruction.operands[2]) or 0
        to = to._replace(width=size, alignment=size)
        extra = instruction.operands[
            3 : len(instruction.operands) - ("cache_hint" in instruction.op)
        ]
        read = values.operand(to.at, extra[0] if extra else str(size), 32)
        if read.bits == 1:
            source = self._only_if(source, values.get("not.pred", 1, read))
            read = values.number(size, 32)
        elif read.name == "selp" and 0 in (read.inputs[0].number, read.inputs[1].number):
            yes, no, test = read.inputs
            read, test = (yes, test) if no.number == 0 else (no, values.get("not.pred", 1, test))
            source = self._only_if(source, test)
        return [*self._sized(source, read, size), to]

    def _sized(self, access: Access, size: Value, alignment: int) -> list[Access]:
        """For a size that is not constant, the first byte and the last."""
        values, wide = self._values, access.address.bits
        if size.number is not None:
            return [access._replace(width=size.number, alignment=alignment)] * (size.number > 0)
        access = self._only_if(access, values.get("setp.ne.s32", 1, size, values.number(0, 32)))
        end = values.add(access.address, values.resized(size, wide))
        last = access._replace(address=values.add(end, values.number(-1, wide)), width=1)
        return [access._replace(width=1, alignment=alignment), last]

    def _only_if(self, access: Access, test: Value) -> Access:
        both = access.condition and self._values.get("and.pred", 1, access.condition, test)
        return access._replace(condition=both or test)
