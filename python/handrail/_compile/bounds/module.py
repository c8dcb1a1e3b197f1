"""Adds the checks to every kernel of a module, and to copies of the functions that they call."""

import re
from collections.abc import Callable, Container, Iterator, Mapping

from handrail._compile.bounds import fusing, layout, lifting, report
from handrail._compile.bounds.analysis import ASSERT, Analysis, Slot
from handrail._compile.bounds.extents import PASSED_SIZE
from handrail._compile.bounds.failure import Leaving
from handrail._compile.bounds.rewriting import Callee, Rewriter, Rewritten, copy_of, slots_of
from handrail._compile.ptx import model, parser
from handrail._compile.ptx.model import Body, Directive, Function, Instruction, Label, Place
from handrail._types.bounds import Checks
from handrail._types.sites import Sites

_FIRST_ARCHITECTURE = 70
_MOST_SITES = 1 << 16
_CALL = re.compile(r"\bcall\b[^;]*;")
_NAMED = re.compile(r"mov\.[ub]64\s+%\w+,\s*([A-Za-z_$][\w$]*);")


class CheckedModule:
    """`users_name` gives the name of a file of the user's, or None for one of CUDA's."""

    def __init__(
        self, text: str, reads: bool, on_cpu: bool, users_name: Callable[[str], str | None]
    ) -> None:
        self._module = module = parser.module(text)
        self._reads, self._functions, self._variables = reads, module.functions, module.variables
        self._users = {at: users_name(path) for at, path in module.files.items()}
        self._on_cpu, self._reached = on_cpu, _reached(self._functions)
        self._analyses: dict[str, Analysis] = {}
        self._unfinished: set[str] = set()
        self._callees: dict[str, Callee] = {}
        self._copies: dict[tuple[str, Leaving], Rewritten] = {}
        self._rewritten: dict[str, Function] = {}
        kernels = [x for x in self._functions.values() if x.is_kernel and x.code is not None]
        self.kernels = {each.name: self._kernel(each) for each in kernels}

    def launched_on_device(self) -> set[str]:
        """The kernels that its device code names, which would not give them their extents."""
        texts = [each.value for each in self._variables.values()]
        texts += _NAMED.findall("".join(each.code or "" for each in self._functions.values()))
        named = set(model.NAME.findall(" ".join(texts)))
        return {name for name, each in self._functions.items() if each.is_kernel and name in named}

    def text(self, unchanged: Container[str], most_registers: Mapping[str, int]) -> str:
        copies = [self._copy(*key, each) for key, each in self._copies.items()]
        items: list[Function | model.Variable | Directive] = [report.function()]
        items += [each._replace(code=None) for each in copies]
        changed = {name for name in self._rewritten if name not in unchanged}
        items += [
            self._limited(each, most_registers.get(each.name))
            if isinstance(each, Function) and each.name in changed
            else each
            for each in self._module.items
        ]
        end = max(at for at, each in enumerate(items) if not isinstance(each, Directive)) + 1
        items[end:end] = copies
        return str(self._module._replace(items=items))

    def _limited(self, item: Function, registers: int | None) -> Function:
        kernel = self._rewritten[item.name]
        # With no limit the assembler ignores setmaxnreg. With ours, that would wait for ever.
        is_free = registers and not re.search(r"\.maxnreg|setmaxnreg", str(kernel))
        limit = f"\n.maxnreg {registers}" if is_free else ""
        return kernel._replace(
            attributes=kernel.attributes + limit, code=None if item.code is None else kernel.code
        )

    def _kernel(self, kernel: Function) -> Checks:
        module = self._module
        plain = Checks(kernel.name, module.architecture)
        if module.architecture < _FIRST_ARCHITECTURE:
            return plain._replace(unchecked=(f"all: checks need sm_{_FIRST_ARCHITECTURE}",))
        analysis = self._analyse(kernel)
        called = self._called_by(analysis)
        written, perhaps = analysis.written()
        if any(map(self._writes_blindly, called)) or any(analysis.opaque_calls(self._is_defined)):
            perhaps = None
        plain = plain._replace(
            written=tuple(sorted(written)),
            perhaps_written=None if perhaps is None else tuple(sorted(perhaps)),
            unchecked=tuple(
                dict.fromkeys(x for f in (analysis, *called) for x in self._unchecked(f))
            ),
        )
        if not self._needs_checks(analysis):
            return plain
        names = (kernel.name, *self._reached[kernel.name])
        leaving = Leaving.of("".join(self._functions[name].code or "" for name in names))
        own = self._rewrite(analysis, slots_of(analysis, self._slots), leaving)
        parts = [own]
        for name in (x.function.name for x in called if x.function.name in self._callees):
            if (name, leaving) not in self._copies:
                slots = self._callees[name].slots
                self._copies[name, leaving] = self._rewrite(self._analyses[name], slots, leaving)
            parts.append(self._copies[name, leaving])
        lookups = max(each.lookups for each in parts)
        hidden = layout.parameter(layout.PARAMETER, own.layout.size(lookups))
        parameters = (*kernel.parameters, hidden)
        if _size(parameters) > (32764 if module.version >= (8, 1) else 4096):
            return plain._replace(unchecked=("all: its parameters leave no room for extents",))
        if any(len(each.sites) > _MOST_SITES for each in parts):
            return plain._replace(unchecked=(f"all: it needs over {_MOST_SITES} checks",))
        self._rewritten[kernel.name] = kernel._replace(
            parameters=parameters, code=self._code(own.body)
        )
        sites = Sites(
            {each.number: each.sites for each in parts},
            {tag: array for each in parts for tag, array in each.arrays.items()},
            tuple((index, offset) for index, offset, _ in own.layout.pointers),
        )
        packed = own.layout.packed(len(kernel.parameters), lookups)
        return plain._replace(layout=packed, sites=sites.packed())

    def _is_defined(self, name: str) -> bool:
        """A function with its own shared memory cannot be copied. Nor can a recursive one for a
        GPU: the copy's frames are larger, and the stack that it must fit in is fixed."""
        if not self._on_cpu and name in self._reached.get(name, ()):
            return False
        function = self._functions.get(name)
        code = function.code if function and not function.is_kernel else None
        return code is not None and not re.search(r"^\s*\.shared\s", code, re.MULTILINE)

    def _analyse(self, function: Function) -> Analysis:
        """And what it calls, first, so that it is known which extents each call needs."""
        body = parser.body(function)
        if not self._on_cpu:
            body = fusing.with_products_at_sums(body)
            body = lifting.with_loads_lifted(body) if self._reads else body
        analysis = Analysis(function, body, self._variables, self._reads)
        if not function.is_kernel:
            self._analyses[function.name] = analysis
            self._unfinished.add(function.name)
        for call in analysis.calls:
            if call.target not in self._analyses and self._is_defined(call.target):
                self._analyse(self._functions[call.target])
        is_recursive = any(each.target in self._unfinished for each in analysis.calls)
        returns = analysis.returns_pointer()
        if not function.is_kernel and (is_recursive or returns or self._needs_checks(analysis)):
            self._callees[function.name] = Callee(slots_of(analysis, self._slots), returns)
        self._unfinished.discard(function.name)
        return analysis

    def _slots(self, name: str) -> list[Slot] | None:
        if name in self._unfinished:
            return None
        return self._callees[name].slots if name in self._callees else []

    def _needs_checks(self, analysis: Analysis) -> bool:
        targets = [each.target for each in analysis.calls]
        return bool(analysis.checks) or any(x == ASSERT or x in self._callees for x in targets)

    def _called_by(self, analysis: Analysis) -> list[Analysis]:
        found: dict[str, Analysis] = {}
        pending = [analysis]
        while pending:
            for call in pending.pop().calls:
                if call.target in self._analyses and call.target not in found:
                    pending.append(found.setdefault(call.target, self._analyses[call.target]))
        return list(found.values())

    def _writes_blindly(self, analysis: Analysis) -> bool:
        return analysis.written() != (set(), set()) or any(analysis.opaque_calls(self._is_defined))

    def _unchecked(self, analysis: Analysis) -> Iterator[str]:
        for access in analysis.unchecked:
            instruction = analysis.instruction(access.at)
            what = f"a {'write' if access.writes else 'read'} through a pointer of unknown origin"
            yield f"{self._describe(instruction.place)}: {what if access.width else instruction.op}"
        for call in analysis.opaque_calls(self._is_defined):
            what = f"a call of {call.target}" if call.is_direct else "a call through a pointer"
            yield f"{self._describe(analysis.instruction(call.at).place)}: {what}"

    def _rewrite(self, analysis: Analysis, slots: list[Slot], leaving: Leaving) -> Rewritten:
        rewriter = Rewriter(analysis, slots, leaving, self._callees, self._describe)
        return rewriter.rewrite(self._on_cpu)

    def _copy(self, name: str, leaving: Leaving, rewritten: Rewritten) -> Function:
        function, callee = self._functions[name], self._callees[name]
        hidden = layout.parameter(layout.PARAMETER, 8 + PASSED_SIZE * len(callee.slots))
        results = function.results
        if callee.returns_extent:
            results = (layout.parameter(results[0].name, 8 + PASSED_SIZE),)
        # Debug information names the original's labels.
        labels = {x.name for x in rewritten.body.statements if isinstance(x, Label)}
        code = model.NAME.sub(
            lambda found: f"{found[0]}${leaving.value}" if found[0] in labels else found[0],
            self._code(rewritten.body),
        )
        parameters = (*function.parameters, hidden)
        return Function(copy_of(name, leaving), False, "", results, parameters, "", code)

    def _code(self, body: Body) -> str:
        statements = [
            each._replace(place=self._users_place(each.place))
            if isinstance(each, Instruction) and each.place and each.place.inlined_at
            else each
            for each in body.statements
        ]
        return body._replace(statements=statements).text(with_places=True)

    def _users_place(self, place: Place) -> Place:
        """The innermost line that is in a file of the user's, or else the innermost of all."""
        each: Place | None = place
        while each and not self._users.get(each.file):
            each = each.inlined_at
        return each or place

    def _describe(self, place: Place | None) -> str:
        """With the outermost line too, where a function of the user's was inlined."""
        if not place:
            return "an unknown line"
        inner = outer = self._users_place(place)
        while outer.inlined_at and self._users.get(self._users_place(outer.inlined_at).file):
            outer = self._users_place(outer.inlined_at)
        own, caller = (
            f"{self._users.get(x.file) or self._module.files.get(x.file)}:{x.line}"
            for x in (inner, outer)
        )
        return own if own == caller else f"{own} (called from {caller})"


def _reached(functions: Mapping[str, Function]) -> dict[str, set[str]]:
    """What each calls by name, directly or through others."""
    direct = {
        name: functions.keys() & model.NAME.findall(" ".join(_CALL.findall(each.code or "")))
        for name, each in functions.items()
    }
    reached: dict[str, set[str]] = {name: set() for name in functions}
    for name, found in reached.items():
        newest = direct[name]
        while newest:
            found |= newest
            newest = {x for each in newest for x in direct[each]} - found
    return reached


def _size(parameters: tuple[model.Variable, ...]) -> int:
    size = 0
    for each in parameters:
        size += -size % each.alignment + (each.size or 0)
    return size
