"""Shares a module's __device__ and __constant__ variables with its later template instances.

An instance is a second compilation of its file, so its PTX has every variable again. It is
rewritten to reach each through a table, which cuda/program.c fills with the module's addresses.
"""

import re
from collections.abc import Iterable

from handrail._compile.binary import names, ptx
from handrail._compile.instances import host_state
from handrail._compile.products import DeviceState
from handrail._types.model import Variable

MOST_VARIABLES = 1024


def table(index: int) -> str:
    """A reserved name, so that host_state.py leaves each instance its own."""
    return f"__hr_shared_{index}"


def declaration(index: int) -> str:
    """What to add to the source of an instance."""
    return f'extern "C" {{ __device__ void *{table(index)}[{MOST_VARIABLES}]; }}\n'


def changeable(text: str, known: Iterable[Variable], sources: Iterable[bytes]) -> list[str]:
    """The user's variables in the PTX `text`, less the constants that hold only numbers."""
    wanted = {each.name for each in known if not (each.type.const and each.type.dtype)}
    return [
        symbol
        for symbol in ptx.variables(text)
        if names.demangle(symbol) in wanted or _is_changeable_local(symbol, sources)
    ]


def described(index: int, symbol: str, slot: int) -> DeviceState:
    return DeviceState(index, names.demangle(symbol), symbol, is_local(symbol), table(index), slot)


def is_local(symbol: str) -> bool:
    """Whether it is a static variable of a function."""
    return ")::" in names.demangle(symbol)


def _is_changeable_local(symbol: str, sources: Iterable[bytes]) -> bool:
    """PTX does not say what is const."""
    if not is_local(symbol):
        return False
    name = re.escape(names.demangle(symbol).rpartition("::")[2]).encode()
    declared = re.compile(rb"\bstatic\b[^;(){}]{0,200}?\b%s\b" % name)
    return any(b"const" not in each for text in sources for each in declared.findall(text))


def redirected(text: str, index: int, slots: dict[str, int]) -> str:
    """The PTX `text`, with each variable of `slots` reached through that element of the table."""
    if max(slots.values()) >= MOST_VARIABLES:
        raise host_state.refusal(f"The file has over {MOST_VARIABLES} device variables")
    return ptx.redirected(text, table(index), slots)


def with_table(text: str, index: int, slots: dict[str, int]) -> str:
    """As `redirected`, for PTX whose source may not have declared the table."""
    if slots and table(index) not in ptx.variables(text):
        mark = ".address_size 64"
        declared = f"{mark}\n.visible .global .align 8 .u64 {table(index)}[{MOST_VARIABLES}];"
        text = text.replace(mark, declared, 1)
    return redirected(text, index, slots) if slots else text
