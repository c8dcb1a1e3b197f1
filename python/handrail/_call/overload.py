"""One signature, and the code behind it."""

from typing import TYPE_CHECKING, NamedTuple, Protocol

from handrail import _native
from handrail._call import writes
from handrail._call.declarations import Declaration, declared_signature
from handrail._diagnose.faults import guard
from handrail._types.bounds import Checks
from handrail._types.model import Signature
from handrail.errors import ArgumentError

if TYPE_CHECKING:
    from handrail._compile.products import Binary


class Owner(Protocol):
    """A Program of load/program.py."""

    def with_bounds(self, mode: int) -> "tuple[Binary, ...]": ...

    def __hash__(self) -> int: ...


class Overload(NamedTuple):
    signature: Signature
    program: _native.Program | None = None
    """Holds a kernel, or the kernels that a host function may launch."""
    address: int = 0
    trampoline: int = 0
    bound: bool = False
    """From hr.bind: a failing status raises."""
    owner: "Owner | None" = None
    checks: tuple[Checks, ...] = ()
    """Those of a kernel."""

    def build_variant(self, mode: int) -> None:
        """The extension calls this before the first call with configure(bounds=...)."""
        if not self.owner:
            raise ArgumentError("bounds is for code from hr.load. A bound library has no checks.")
        self.owner.with_bounds(mode)

    def native(self, declared: Declaration) -> _native.Overload:
        """What the extension calls."""
        signature = self.signature
        if signature.problem:
            fix = " Call it from a function that takes numbers, pointers and plain structs."
            raise ArgumentError(
                f"{signature} cannot be called from Python: {signature.problem}."
                + ("" if signature.unavailable else fix)
            )
        if not signature.kernel:
            guard.install()
        used = writes.as_used(signature, self.checks)
        return _native.Overload(self, declared_signature(used, declared, self.bound))
