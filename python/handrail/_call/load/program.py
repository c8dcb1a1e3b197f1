"""A binary that is loaded into this process."""

import ctypes
import threading
from types import SimpleNamespace

from handrail import _native
from handrail._call import libraries, opening
from handrail._call.declarations import Declaration, declared_signature
from handrail._call.globals import address_of
from handrail._call.overload import Overload
from handrail._compile import devices
from handrail._compile.products import Binary, Build, DeviceState
from handrail._compile.signatures import trampolines
from handrail._diagnose.faults import guard
from handrail._types.model import Signature

_held_by_runtimes: list[_native.Program] = []


class Program:
    """`origin` is the module's own code, if this is a template instance that came later."""

    def __init__(self, binary: Binary, origin: "Program | None" = None) -> None:
        self.binary = binary
        self.instances: dict[str, Program] = {}
        """The later ones, by their expressions, from the oldest on."""
        self.instantiating = threading.Lock()
        earlier = [origin, *origin.instances.values()] if origin else []
        links = tuple(_link(each, binary, earlier) for each in binary.state if origin)
        if binary.cpu_libraries:
            guard.install()  # It recovers from a kernel's wild access too.
        kernels = (each for each in binary.signatures if each.kernel)
        code = SimpleNamespace(
            on_cpu=binary.on_cpu,
            cubins=binary.cubins,
            cpu_libraries=tuple(opening.open_built(each)._handle for each in binary.cpu_libraries),
            only_launches=binary.only_launches,
            kernels=tuple(declared_signature(each, Declaration()) for each in kernels),
            links=tuple(filter(None, links)),
        )
        self.native: _native.Program = _native.Program(code)
        self.library = self._open_library() if binary.library else None
        self._trampolines = opening.open_built(binary.trampolines) if binary.trampolines else None
        guard.add_aliases(binary.aliases)

    def _open_library(self) -> ctypes.CDLL:
        program = 0
        if self.binary.cpu_libraries:  # Its runtime takes the program from a static constructor.
            _held_by_runtimes.append(self.native)
            program = self.native.address()
        library = opening.open_built(self.binary.library, program=program)
        if self.binary.has_shim:
            names = ("function", "variable", "clear_error")
            found = {each: opening.address_in(library, f"hr_shim_{each}") for each in names}
            self.native.attach(SimpleNamespace(**found))
        return library

    def overload(self, signature: Signature) -> Overload:
        if signature.kernel or signature.problem or not self.library or not self._trampolines:
            return Overload(signature, self.native)
        if signature.symbol == self.binary.instance:  # It may have no exported symbol.
            probe = self.library["hr_probe"]
            probe.restype = ctypes.c_void_p
            address = probe()
        else:
            address = address_of(self.library, signature.symbol)
        trampoline = opening.address_in(self._trampolines, trampolines.symbol(signature))
        return Overload(signature, self.native, address, trampoline)


def _link(variable: DeviceState, binary: Binary, earlier: list[Program]) -> SimpleNamespace | None:
    """Where an instance finds one of its device variables: an hri_borrowed of core/program.h."""
    owners = [
        (program, each)
        for program in earlier
        for each in program.binary.state
        if (each.source, each.name) == (variable.source, variable.name)
    ]
    if variable.is_local and (
        binary.has_shim or any(program.binary.has_shim for program, _ in owners)
    ):
        if not owners:
            return None
        from handrail._compile.instances import host_state

        raise host_state.refusal(f"{variable.name} is a static variable of a device function")
    owner, symbol = None, variable.symbol  # On a GPU, a shim finds the owner itself.
    if owners and (binary.on_cpu or not owners[0][0].binary.has_shim):
        owner, symbol = owners[0][0].native, owners[0][1].symbol
    return SimpleNamespace(table=variable.table, slot=variable.slot, owner=owner, symbol=symbol)


_loaded: dict[str, list[Program]] = {}


def load_programs(build: Build) -> list[Program]:
    """Code is never unloaded, since queued work may still use it. So it is loaded only once."""
    needed = [path for binary in build.binaries for path in binary.needed]
    libraries.check(needed)
    if build.token not in _loaded:
        if any(binary.lacks_gpu for binary in build.binaries):
            devices.announce_cpu()
        _loaded.setdefault(build.token, [Program(binary) for binary in build.binaries])
        libraries.check(needed)
    return _loaded[build.token]
