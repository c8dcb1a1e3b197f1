"""Finds an extension's functions that may not be run just to see what they return.

Each function and variable has its own section, so relocations show all that a function can reach.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path

from handrail._compile.binary import elf, names, ptx
from handrail._compile.binary.object_file import ObjectFile
from handrail._compile.checking import Original
from handrail._compile.instances.device_state import changeable
from handrail._compile.products import Binary

# The variables of the compiler, the light headers and CUDA's own only save work.
_HARMLESS = re.compile(
    r"_Z(GV)?Z*N?K?(8handrail|St|9__gnu_cxx|3cub|6thrust|5nvtx3|4cuda3std)"
    r"|_Z.*\dhr_(site|known|warned|context)(_+\d+_?)?$|DW\.ref\.|\.L"
)
# These bring a kernel's results to the host, launch kernels unseen, or have state of their own.
# The last would follow made-up pointers or indices on the GPU, or wait for other processes.
_IMPORTS = re.compile(
    r"cudaMemcpy(?!ToSymbol)|cuda(MallocManaged|MallocHost|HostAlloc|GraphLaunch)"
    r"|cu(Memcpy|Launch)|s?rand(om)?$|[dlms]rand48$|curandGenerate"
    r"|cublas(?!\w*Strided)\w*Batched|cusolver[A-Z]|cusparse[A-Z]|nccl[A-Z]"
)
_THREAD_LOCAL, _COMMON = 6, 0xFFF2


def obstacles(
    binary: Binary, sources: list[bytes], objects: Iterable[Path]
) -> Iterator[tuple[int, str]]:
    """Each such function's address in the library, with what it reaches: "count" or "rand()"."""
    users: dict[Hashable, set[Hashable]] = defaultdict(set)
    reached: dict[Hashable, str] = {}
    functions: list[tuple[Hashable, str]] = []
    kernels = dict(_kernels_with_state(binary, sources))
    for at, path in enumerate(objects):
        file = ObjectFile(path.read_bytes())
        # A local symbol stands for its section, and another for each definition of its name.
        nodes = [(at, x.section) if x.binding == elf.LOCAL else x.name for x in file.symbols]
        for symbol, node in zip(file.symbols, nodes, strict=True):
            if symbol.section:
                users[at, symbol.section].add(node)
            if symbol.type == elf.FUNCTION:
                functions.append((node, symbol.name))
                # A launch names its kernel by a host function, whose symbol may be spelt otherwise.
                if variable := kernels and kernels.get(names.demangle(symbol.name)):
                    reached[node] = variable
            elif _is_variable(file, symbol) and not _HARMLESS.match(symbol.name):
                name = _last_name(symbol.name)
                if not name.startswith("__") and "nvtx" not in name.lower():  # CUB has those.
                    reached[node] = name
            elif not symbol.section and _IMPORTS.match(symbol.name):
                reached[node] = re.sub("(_pt..)?$", "()", symbol.name, count=1)
        for home, relocation in file.references():
            users[nodes[relocation.symbol]].add((at, home))
    pending = list(reached)
    for used in pending:
        for user in users[used] - reached.keys():
            reached[user] = reached[used]
            pending.append(user)
    found = {name: reached[node] for node, name in functions if node in reached}
    for symbol in ObjectFile(binary.library).symbols if found else ():
        if symbol.type == elf.FUNCTION and symbol.name in found:
            yield symbol.value, found[symbol.name]


def _last_name(symbol: str) -> str:
    return names.demangle(symbol).rpartition("::")[2]


def _kernels_with_state(binary: Binary, sources: list[bytes]) -> Iterator[tuple[str, str]]:
    """The name of each kernel that can reach a changeable __device__ variable, and of that."""
    text = "\n".join(Original.unpacked(packed).texts[0] for _, packed in binary.originals)
    is_constant = ptx.variables(text)
    reached = {x: x for x in changeable(text, binary.variables, sources) if not is_constant[x]}
    functions = list(ptx.functions(text)) if reached else []
    words = [(each, set(re.findall(r"[\w$]+", each.body))) for each in functions]
    pending = list(reached)
    for used in pending:
        for user in (each for each, named in words if used in named and each.name not in reached):
            reached[user.name] = reached[used]
            pending.append(user.name)
            if user.is_kernel:
                yield names.demangle(user.name), _last_name(reached[used])


def _is_variable(file: ObjectFile, symbol: elf.Symbol) -> bool:
    if symbol.type not in (elf.OBJECT, _THREAD_LOCAL) or symbol.section >= len(file.sections):
        return symbol.section == _COMMON
    is_writable = file.sections[symbol.section].flags & elf.WRITABLE
    return bool(is_writable) and not file.section_name(symbol.section).startswith(".data.rel.ro")
