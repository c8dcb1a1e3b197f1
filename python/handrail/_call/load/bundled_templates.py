"""The templates of a bundle, which has the instances that it was built with and no others."""

import re

from handrail._call.load.templates import Instances
from handrail._call.overload import Overload
from handrail._call.ranking import UNRELATED, Arguments
from handrail._compile.source import outline
from handrail.errors import ArgumentError

# As a demangled symbol spells them.
_SPELLINGS = {
    "int8_t": "signed char",
    "uint8_t": "unsigned char",
    "int16_t": "short",
    "uint16_t": "unsigned short",
    "int32_t": "int",
    "uint32_t": "unsigned int",
    "int64_t": "long",
    "uint64_t": "unsigned long",
    "size_t": "unsigned long",
    "half": "__half",
    "nv_bfloat16": "__nv_bfloat16",
    "cuFloatComplex": "float2",
    "cuDoubleComplex": "double2",
    "true": "1",
    "false": "0",
}


class BundledInstances(Instances):
    """No compiler deduces the arguments, so a call chooses as it does among overloads."""

    def _deduced(self, arguments: Arguments, launched: bool) -> Overload:
        ranks: dict[int, list[Overload]] = {}
        for each in self._bundled():
            if each.signature.kernel == launched and self._has_given(each):
                ranks.setdefault(arguments.distance(each.signature), []).append(each)
        nearest = min(ranks, default=UNRELATED)
        if nearest >= UNRELATED:
            raise self._lacking(f"no instance of {self._name} for ({arguments})", "<...>")
        if len(ranks[nearest]) > 1:
            raise ArgumentError(
                f"{self._name}({arguments}) is ambiguous. Choose an instance with "
                f"{self._name}.specialize(...).{self._listing()}"
            )
        return ranks[nearest][0]

    def _build(self, arguments: str) -> Overload:
        given = outline.items(arguments, 0)
        wanted = [
            list(map(_plain, [*given, *(x.default for x in generic[len(given) :])]))
            for generic, _ in self.slots
        ]
        found = [each for each in self._bundled() if _arguments_of(each) in wanted]
        if len(found) != 1:
            raise self._lacking(f"no {self._name}{arguments}", arguments)
        return found[0]

    def _bundled(self) -> list[Overload]:
        found = {
            each.symbol: program.overload(each)
            for program in self._programs
            for each in program.binary.signatures
            if each.name == self._name and each.template_arguments
        }
        return list(found.values())

    def _has_given(self, instance: Overload) -> bool:
        """And the default of each template argument that is neither given nor deduced."""

        def fixed(slot: outline.Slot, parameters: list[outline.Slot]) -> str:
            is_deduced = any(each.mentions([slot.name]) for each in parameters)
            return self._given.get(slot.name, "" if is_deduced else slot.default)

        return any(
            all(
                _plain(fixed(slot, parameters)) in ("", own)
                for slot, own in zip(generic, _arguments_of(instance), strict=False)
            )
            for generic, parameters in self.slots
        )

    def _listing(self) -> str:
        return "".join(f"\n  {each.signature}" for each in self._bundled()[:12])

    def _lacking(self, what: str, arguments: str) -> ArgumentError:
        listing = self._listing()
        return ArgumentError(
            f"The bundle has {what}. Build it with --instantiate '{self._name}{arguments}'."
            + (f" It has:{listing}" if listing else "")
        )


def _arguments_of(instance: Overload) -> list[str]:
    return list(map(_plain, outline.items(instance.signature.template_arguments, 0)))


def _plain(argument: str) -> str:
    text = re.sub(r"\w+", lambda word: _SPELLINGS.get(word[0], word[0]), argument.strip())
    text = re.sub(r"^(?:\([\w: ]+\))?(-?\d+)[uUlL]*$", r"\1", text)
    text = text.replace("long long", "long")  # NVRTC and nvcc differ on which is int64_t.
    return "unsignedint" if text == "unsigned" else text.replace(" ", "")
