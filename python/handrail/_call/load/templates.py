"""Makes instances of a template, when a call or `specialize` first needs each."""

import contextlib
import copy
import functools
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from handrail._call.load.program import Program
from handrail._call.load.warning import warn
from handrail._call.overload import Overload
from handrail._call.ranking import Argument, Arguments
from handrail._compile import cache
from handrail._compile.products import Binary, Build, Template
from handrail._compile.request import TWIN, Instance, Probe, Request
from handrail._compile.source import outline
from handrail._types.model import Signature
from handrail.errors import ArgumentError, CompileError

_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "int64_t",
    "uint64": "uint64_t",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "cuFloatComplex",
    "complex128": "cuDoubleComplex",
}
_SCALAR_TYPES = _C_TYPES | {"int": "int", "long": "int64_t", "float": "double"}
_SUFFIX = re.compile(r"\b(\d+)[ul]+\b")
_TEMPLATE_ARGUMENT = re.compile(r"-?\w[\w:<>, *]*", re.ASCII)


class Instances:
    """The instances of the templates of one name. `programs` are those of their module."""

    def __init__(
        self, request: Request, build: Build, templates: list[Template], programs: list[Program]
    ) -> None:
        self._request, self._module, self._programs = request, build, programs
        self._given: dict[str, str] = {}
        """The template arguments that `specialize` has fixed."""
        self._name, self._source = templates[0].name, templates[0].source
        self._origin = next(
            program for program in programs if self._source in program.binary.sources
        )
        self._made: dict[str, Overload] = {}
        self._symbols: dict[Probe, str | CompileError] = {}
        self.declarations = [each.declaration for each in templates]

    @functools.cached_property
    def slots(self) -> list[tuple[list[outline.Slot], list[outline.Slot]]]:
        """For each template, its own parameters and its function's."""
        return [outline.slots(each) for each in self.declarations]

    def specialize(
        self, arguments: Sequence[object], named: Mapping[str, object]
    ) -> "Overload | Instances":
        """An instance; or, while a call has yet to deduce an argument, a copy that has these."""
        spelled = list(map(_spell, arguments))
        if not named and not self._given and any(len(spelled) >= len(x) for x, _ in self.slots):
            return self._instance(f"<{', '.join(spelled)}>")
        fitting = [at for at, (x, _) in enumerate(self.slots) if set(named) <= {y.name for y in x}]
        if not fitting:
            names = dict.fromkeys(each.name for generic, _ in self.slots for each in generic)
            unknown = next((each for each in named if each not in names), " with ".join(named))
            raise ArgumentError(
                f"{self._name} has no template parameter {unknown}. It has {', '.join(names)}."
            )
        generic, parameters = self.slots[fitting[0]]
        free = [each.name for each in generic if each.name not in self._given]
        if len(spelled) > len(free):
            raise ArgumentError(f"{self._name} has only {len(free)} template parameters left.")
        given = self._given | dict(zip(free, spelled, strict=False))
        if twice := [each for each in named if each in given]:
            raise ArgumentError(f"{twice[0]} of {self._name} is given twice. Give it once.")
        given |= {name: _spell(value) for name, value in named.items()}
        rest = [each for each in generic if each.name not in given]
        is_prefix = not any(each.name in given for each in generic[len(given) :])
        is_deduced = any(each.mentions(x.name for x in rest) for each in parameters)
        if is_prefix and not is_deduced and all(x.default or "..." in x.text for x in rest):
            return self._instance(f"<{', '.join(given[x.name] for x in generic[: len(given)])}>")
        partial = copy.copy(self)
        partial._given = given
        partial.slots = [self.slots[fitting[0]]]
        partial.declarations = [self.declarations[fitting[0]]]
        return partial

    @staticmethod
    def spelled(
        arguments: Sequence[object], named: Mapping[str, object]
    ) -> tuple[list[str], dict[str, str]]:
        """Those of `specialize`, as text."""
        return list(map(_spell, arguments)), {name: _spell(x) for name, x in named.items()}

    def deduce(self, arguments: Arguments, launched: bool) -> Overload:
        if not launched and all("__global__" in each for each in self.declarations):
            raise ArgumentError(
                f"{self._name} is a kernel. Launch it as {self._name}[grid, block](...) or "
                f"{self._name}.over(shape)(...)."
            )
        if launched and not any("__global__" in each for each in self.declarations):
            raise ArgumentError(f"{self._name} is a host function. Call it as {self._name}(...).")
        return self._deduced(arguments, launched)

    def _deduced(self, arguments: Arguments, launched: bool) -> Overload:
        listed = "".join(f"\n  {each}" for each in self.declarations)
        if missing := self._undeduced():
            raise ArgumentError(
                f"{self._name} has no instance for ({arguments}), since no argument says what "
                f"{missing[0]} is. Use {self._name}.specialize({missing[0]}=...).{listed}"
            )
        said = ""
        for types in self._attempts(arguments):
            by_nvrtc = not self._origin.binary.library
            probe = Probe(self._source, self._name, tuple(types), launched, by_nvrtc, self._twin())
            found = self._symbols.get(probe) or self._symbols.setdefault(probe, self._ask(probe))
            if isinstance(found, str):
                from handrail._compile.binary import names

                return self._instance(names.split(found)[1])
            said = said or f"\nThe compiler said:\n{found}"
        raise ArgumentError(
            f"{self._name} has no instance for ({arguments}). Pass every parameter, give arrays "
            f"that share a type parameter one dtype, or use {self._name}.specialize(...)."
            f"{listed}{said}"
        )

    def _ask(self, probe: Probe) -> str | CompileError:
        """The instance's symbol, or why there is none."""
        try:
            return cache.deduce(self._request, self._module, probe)
        except CompileError as error:
            if not re.search(r"no (instance of|matching function)", error.output):
                raise
            return error

    def _attempts(self, arguments: Arguments) -> Iterator[list[str | None]]:
        """The types to deduce from: those of the arrays alone, and then those of scalars too."""
        for generic, parameters in self.slots:
            free = [each.name for each in generic if each.name not in self._given]
            optional = [each.name for each in parameters if each.default]
            ordered = arguments.ordered([each.name for each in parameters], optional)
            deduces = [each.mentions(free) for each in parameters]
            if any("..." in each.text for each in parameters) and not arguments.named:
                ordered = list(arguments.positional)
                deduces = (deduces + [True] * len(ordered))[: len(ordered)]
            if ordered is None:
                continue
            while ordered and ordered[-1] is None:
                ordered.pop()
            both = [_c_type(each if x else None) for each, x in zip(ordered, deduces, strict=False)]
            pointers = [each if each and each.endswith("*") else None for each in both]
            if any(pointers) and both != pointers:
                yield pointers
            yield both

    def _twin(self) -> str:
        """A template like this one, in which the given arguments are defaults."""
        if not self._given:
            return ""
        generic, parameters = self.slots[0]
        free = [each.name for each in generic if each.name not in self._given]
        own = ((each.text, self._given.get(each.name, each.default)) for each in generic)
        # A parameter that deduces nothing gets {}, which not every type takes.
        taken = ((x.text if x.mentions(free) else "int", x.default and "{}") for x in parameters)
        lists = [", ".join(" = ".join(filter(None, each)) for each in x) for x in (own, taken)]
        return f"template <{lists[0]}> void {TWIN}({lists[1]})"

    def _undeduced(self) -> list[str]:
        """The parameters of the template that no call can deduce."""
        found = [
            [
                each.name
                for each in generic
                if not (each.default or each.name in self._given or "..." in each.text)
                and not any(x.mentions([each.name]) for x in parameters)
            ]
            for generic, parameters in self.slots
        ]
        return min(found, key=len)

    def _instance(self, arguments: str) -> Overload:
        if arguments not in self._made:
            self._made[arguments] = self._existing(arguments) or self._build(arguments)
        return self._made[arguments]

    def _existing(self, arguments: str) -> Overload | None:
        found = {
            each.symbol: program.overload(each)
            for program in self._programs
            for each in program.binary.signatures
            if each.name == self._name and self._is_same(each.template_arguments, arguments)
        }
        return found.popitem()[1] if len(found) == 1 else None

    def _is_same(self, demangled: str, arguments: str) -> bool:
        """A symbol spells an unsigned 256 as 256u. That tells instances apart only for `auto`."""
        if demangled == arguments:
            return True
        is_flat = demangled.count("<") == 1 and len(self.slots) == 1
        has_auto = any(each.mentions(["auto"]) for each in self.slots[0][0])
        return is_flat and not has_auto and _SUFFIX.sub(r"\1", demangled) == arguments

    def _build(self, arguments: str) -> Overload:
        origin, expression = self._origin, self._name + arguments
        with origin.instantiating:  # Each instance must know of the variables of those before it.
            if not (program := origin.instances.get(expression)):
                later = (each.binary for each in origin.instances.values())
                earlier = (origin.binary, *(each for each in later if each.adds_variables))
                instance = Instance(self._source, expression)
                built = cache.build_instance(self._request, self._module, instance, earlier)
                warn([each for each in built.warnings if each not in self._module.warnings])
                if existing := self._existing(_instance_in(built.binaries[0]).template_arguments):
                    return existing
                program = origin.instances[expression] = Program(
                    self._request, built.binaries[0], origin
                )
        return program.overload(_instance_in(program.binary))


def _instance_in(binary: Binary) -> Signature:
    for signature in binary.signatures:
        if signature.symbol == binary.instance:
            return signature
    raise CompileError("That instance is neither a kernel nor a free host function.")


def _c_type(argument: Argument | None) -> str | None:
    if argument and argument.form == "array":
        return f"{_C_TYPES[argument.name]} *"
    return _SCALAR_TYPES.get(argument.name) if argument and argument.form == "number" else None


def _spell(argument: Any) -> str:
    if isinstance(argument, bool):
        return str(argument).lower()
    with contextlib.suppress(TypeError):
        return str(operator.index(argument))
    if isinstance(argument, str):
        text = argument.strip()
        if _TEMPLATE_ARGUMENT.fullmatch(text) and text.count("<") == text.count(">"):
            return _C_TYPES.get(text, text)
    else:
        name = getattr(argument, "__name__", None) or str(argument)
        if spelled := _C_TYPES.get(name.removeprefix("torch.")):
            return spelled
    raise ArgumentError(
        f'{argument!r} is not a template argument. Pass a C++ type such as "float", a dtype, an '
        "integer or a bool."
    )
