"""The object that a module gives for a kernel or a host function."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from handrail import _native
from handrail._call import pickling, tracing
from handrail._call.overload import Overload
from handrail._call.overloads import Overloads
from handrail._types.model import Signature
from handrail.errors import ArgumentError

if TYPE_CHECKING:
    from handrail._call.info import KernelInfo


class Signatures(NamedTuple):
    """The signature of a name that stands for several functions, or for a template."""

    declarations: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(self.declarations)


class _Declarations:
    """Gives each instance its own docstring, for `help`."""

    def __init__(self, of_class: str | None) -> None:
        self._of_class = of_class or ""

    def __get__(self, function: "Function | None", owner: type) -> str:
        return str(function.signature) if function else self._of_class


class _PythonSignature:
    """Gives each instance its own parameters, for `inspect.signature`."""

    def __get__(self, function: "Function | None", owner: type) -> Any:
        from handrail._call import introspection

        return function and introspection.signature_of(function._overloads)


class Function(_native.Function):
    """A kernel or host function of a module or library, with its overloads and templates.

    Call a host function as `f(...)`, and launch a kernel as `f[grid, block](...)` or
    `f.over(shape)(...)`. Arguments go by position or by name, and each is checked against its
    parameter. A Function never changes: `[grid, block]` and the methods give copies.
    """

    __slots__ = ()
    __doc__ = _Declarations(__doc__)
    __signature__ = _PythonSignature()

    @property
    def signature(self) -> Signature | Signatures:
        """What the compiler saw. str() gives the C declaration, or one a line for overloads."""
        overloads = self._overloads
        if overloads.template is None and len(overloads.listed) == 1:
            return overloads.listed[0].signature
        return Signatures(tuple(overloads.declarations))

    @property
    def info(self) -> "KernelInfo":
        """A kernel's registers and spills, the arrays that it writes, and what is not checked."""
        from handrail._call import info

        name, listed = self._overloads.name, self._overloads.listed
        if self._overloads.template or len(listed) != 1:
            raise AttributeError(
                f"{name} stands for several functions. Choose one, by specialize() or its symbol."
            )
        if not listed[0].signature.kernel:
            raise AttributeError(f"{name} is a host function. Only a kernel has info.")
        return info.of(self, listed[0])

    def declare(
        self,
        *,
        sizes: Mapping[str, str | int] | None = None,
        reads: Iterable[str] = (),
        writes: Iterable[str] = (),
        device: Iterable[str] = (),
        host: Iterable[str] = (),
    ) -> "Function":
        """A copy that also checks what a prototype cannot say about its pointers.

        `sizes` gives least element counts, as formulas of the integer parameters such as "m*k".
        `reads` are only read although they are not const, so they take read-only arrays, and a
        PyTorch tensor keeps its version. `writes` are written even if they are const. Both also
        take a struct, or a field such as "scene.points". `device` and `host` say where an array
        must be.
        """
        old = self._overloads
        declared = old.declared.extended(
            {} if sizes is None else sizes, reads=reads, writes=writes, device=device, host=host
        )
        return self._with(Overloads(old.name, old.listed, declared, old.template, old.home))

    def specialize(self, /, *arguments: Any, **named: Any) -> "Function":
        """A template with these arguments: C++ types, dtypes, integers or bools.

        They go by position or by name. A call deduces those that are left out.
        """
        old = self._overloads
        if old.template is None:
            raise ArgumentError(f"{old.name} is not a template. Call it as it is.")
        spelled = old.template.spelled(arguments, named)
        if (key := (*spelled[0], *spelled[1].items())) not in old.specialized:
            made = old.template.specialize(arguments, named)
            home = old.home and old.home.specialized(spelled)
            old.specialized[key] = (
                Overloads(old.name, [made], old.declared, None, home)
                if isinstance(made, Overload)
                else Overloads(old.name, [], old.declared, made, home)
            )
        return self._with(old.specialized[key])

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduced(self._overloads.home, self._overloads.declared, self._settings())

    def __copy__(self) -> "Function":
        return self

    def __deepcopy__(self, _: object) -> "Function":
        return self

    def __repr__(self) -> str:
        return f"<handrail function {'; '.join(self._overloads.declarations)}>"


tracing.show_to_dynamo(Function)
