"""A binary that is loaded into this process."""

import _thread
import ctypes
from types import SimpleNamespace
from typing import get_args

from handrail import _native
from handrail._call import libraries, opening
from handrail._call.globals import address_of
from handrail._call.load import kernels
from handrail._call.overload import Overload
from handrail._compile import devices
from handrail._compile.products import Binary, Build, DeviceState
from handrail._compile.request import Request
from handrail._diagnose.faults import guard
from handrail._types.bounds import Bounds
from handrail._types.model import Signature
from handrail.errors import ArgumentError

_held_by_shims: list[_native.Program] = []


class Program:
    """`origin` is the module's own code, if this is a template instance that came later."""

    def __init__(self, request: Request, binary: Binary, origin: "Program | None" = None) -> None:
        self.binary, self._request = binary, request
        self.instances: dict[str, Program] = {}
        """The later ones, by their expressions, from the oldest on."""
        self.instantiating = _thread.allocate_lock()  # threading is slow to import
        self._variants: dict[str, tuple[Binary, ...]] = {binary.bounds: (binary,)}
        earlier = [origin, *origin.instances.values()] if origin else []
        links = tuple(_link(each, binary, earlier) for each in binary.state if origin)
        self._links = tuple(filter(None, links))
        self._checks = kernels.checks_by_symbol(binary)
        self.native = _native_program(binary, self._links)
        self.library = self._open_library() if binary.library else None
        self._trampolines = opening.open_built(binary.trampolines) if binary.trampolines else None
        self._trampoline_symbols = dict(binary.trampoline_symbols)
        guard.add_aliases(binary.aliases)

    def _open_library(self) -> ctypes.CDLL:
        program = 0
        if self.binary.has_shim:
            _held_by_shims.append(self.native)
            program = self.native.address()
        return opening.open_built(self.binary.library, program=program)

    def overload(self, signature: Signature) -> Overload:
        plain = Overload(signature, self.native, owner=self)
        if signature.kernel:
            return plain._replace(checks=self._checks.get(signature.symbol, ()))
        if signature.problem or not self.library or not self._trampolines:
            return plain
        if signature.symbol == self.binary.instance:  # It may have no exported symbol.
            probe = self.library["hr_probe"]
            probe.restype = ctypes.c_void_p
            address = probe()
        else:
            address = address_of(self.library, signature.symbol)
        if not (name := self._trampoline_symbols.get(signature.symbol, "")):
            from handrail._compile.signatures import trampolines

            name = trampolines.symbol(signature)
        trampoline = opening.address_in(self._trampolines, name)
        return plain._replace(address=address, trampoline=trampoline)

    def with_bounds(self, mode: int) -> tuple[Binary, ...]:
        """Builds its kernels for an hri_bounds_mode, if it has not yet, and gives them."""
        bounds: Bounds = (self.binary.bounds, *get_args(Bounds))[mode]
        if bounds not in self._variants and self._request.is_bundle:
            raise ArgumentError(
                f'bounds cannot change in a bundle, and this one has "{self.binary.bounds}". Build '
                f"it with --bounds {bounds}."
            )
        if bounds not in self._variants:
            from handrail._compile import cache

            built = cache.build_variant(self._request._replace(bounds=bounds), self.binary)
            for each in built:
                self.native.add_variant(mode, _native_program(each, self._links_for(each)))
            self._variants[bounds] = built
        return self._variants[bounds]

    def _links_for(self, variant: Binary) -> tuple[SimpleNamespace, ...]:
        own = {(each.table, each.slot): each for each in self._links if each.owner}
        return tuple(
            own.get((table, slot))
            or SimpleNamespace(table=table, slot=slot, owner=self.native, symbol=symbol)
            for _, _, symbol, _, table, slot in variant.state
        )


def _native_program(binary: Binary, links: tuple[SimpleNamespace, ...]) -> _native.Program:
    if binary.cpu_libraries:
        guard.install()  # It recovers from a kernel's wild access too.
    code = SimpleNamespace(
        on_cpu=binary.on_cpu,
        cubins=binary.cubins,
        ptx=b"" if binary.on_cpu else b"".join(binary.ptx),
        cpu_libraries=tuple(opening.open_built(each)._handle for each in binary.cpu_libraries),
        only_launches=binary.only_launches,
        kernels=kernels.of_program(binary),
        links=links,
    )
    return _native.Program(code)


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


def load_programs(request: Request, build: Build) -> list[Program]:
    """Code is never unloaded, since queued work may still use it. So it is loaded only once."""
    needed = [path for binary in build.binaries for path in binary.needed]
    libraries.check(needed)
    if build.token not in _loaded:
        if any(binary.lacks_gpu for binary in build.binaries):
            devices.announce_cpu()
        _loaded.setdefault(build.token, [Program(request, binary) for binary in build.binaries])
        libraries.check(needed)
    return _loaded[build.token]
