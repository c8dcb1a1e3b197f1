"""Small pieces of C, and the refusal of what has none."""

import os

from handrail._compile.ptx.model import Instruction


class RefusalError(Exception):
    """Its text names something that the CPU device does not have."""


def unsigned(bits: int) -> str:
    return f"uint{max(bits, 8)}_t"


def string(text: str | bytes) -> str:
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"?\\' else f"\\{byte:03o}"
        for byte in os.fsencode(text)
    )
    return f'"{"".join(plain)}"'


def aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


class Words:
    """An instruction's modifiers. One that nothing takes makes it unsupported."""

    def __init__(self, instruction: Instruction) -> None:
        self._op = instruction.op
        self._left = instruction.op.split(".")[1:]

    def option(self, *allowed: str) -> str:
        found = next((word for word in self._left if word in allowed), "")
        if found:
            self._left.remove(found)
        return found

    def choice(self, *allowed: str) -> str:
        found = self.option(*allowed)
        self.require(found)
        return found

    def drop_hints(self) -> None:
        self._left = [word for word in self._left if not word.startswith(("L1::", "L2::"))]

    def require(self, condition: object) -> None:
        if not condition:
            raise RefusalError(f"the instruction {self._op}")

    def finish(self) -> None:
        self.require(not self._left)
