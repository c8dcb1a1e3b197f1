"""A binary's kernels, as the extension needs them."""

from types import SimpleNamespace

from handrail._call.declarations import Declaration, declared_signature
from handrail._compile.products import Binary
from handrail._types.bounds import Checked, Checks
from handrail._types.model import VOID, Signature


def checks_by_symbol(binary: Binary) -> dict[str, tuple[Checks, ...]]:
    """One for each architecture. Files that share a kernel give it one layout, or none.

    A copy that has none ignores the extra argument.
    """
    found: dict[str, dict[int, Checks]] = {}
    for each in sorted(binary.checks, key=lambda each: not each.layout):
        found.setdefault(each.symbol, {}).setdefault(each.architecture, each)
    return {symbol: tuple(each.values()) for symbol, each in found.items()}


def of_program(binary: Binary) -> tuple[SimpleNamespace, ...]:
    """Each is an hri_user_kernel."""
    checks = checks_by_symbol(binary)
    known: dict[str, Signature | None] = {x.symbol: x for x in binary.signatures[::-1] if x.kernel}
    demands = {each.symbol: each for each in binary.demands}
    known = dict.fromkeys(binary.unnamed) | known

    def kernel(symbol: str, signature: Signature | None) -> SimpleNamespace:
        own = checks.get(symbol, ())
        own = own if any(each.layout for each in own) else ()
        named = signature or Signature(symbol, symbol, (), VOID, kernel=True)
        _, is_cooperative, cluster = demands.get(symbol, (symbol, False, ()))
        return SimpleNamespace(
            is_cooperative=is_cooperative,
            cluster=cluster,
            signature=declared_signature(named, Declaration()),
            checks=tuple(Checked(each, signature, binary.variables) for each in own),
        )

    return tuple(kernel(*each) for each in known.items())
