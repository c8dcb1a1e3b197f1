"""Loads, stores, fences and the conversions of addresses."""

import functools
from collections.abc import Callable

from handrail._compile.cpu import waits
from handrail._compile.cpu.program import Routine
from handrail._compile.cpu.scope import Scope
from handrail._compile.cpu.spelling import Words, unsigned
from handrail._compile.ptx import model
from handrail._compile.ptx.model import Instruction

Rule = Callable[[Scope, Words, tuple[str, ...]], str]

SCOPES = ("cta", "cluster", "gpu", "sys")
_SPACES = ("global", "shared", "shared::cta", "shared::cluster", "local", "const", "param")
_TYPES = (*(f"{kind}{bits}" for kind in "bsu" for bits in (8, 16, 32, 64)), "b128", "f32", "f64")


def space_of(words: Words) -> str:
    """Or "" for a generic address."""
    return words.option(*_SPACES, "param::entry", "param::func").partition(":")[0]


def lanes_of(words: Words) -> int:
    return int(words.option("v2", "v4", "v8")[1:] or 1)


def services(space: str) -> str:
    return f"b->services.{'shared' if space == 'shared' else 'generic'}"


def saw(scope: Scope, address: str, value: str) -> str:
    """Notes what a thread has read, so that a loop can tell that it is waiting."""
    return "" if scope.is_loop else f"hr_saw(t, {address}, {value});"


@functools.lru_cache(1)
def _beside_atomics(routine: Routine) -> set[int]:
    """Plain accesses that belong to an atomic one, such as the load before a loop of atomicCAS."""
    atomics = {at: x for at, x in routine.instructions.items() if x.name in ("atom", "red")}
    if not atomics:
        return set()
    copies = {
        each.operands[0]: each.operands[1]
        for each in routine.instructions.values()
        if each.name in ("mov", "cvta")
    }

    def location(instruction: Instruction) -> tuple[str, int]:
        base, offset = model.address(instruction.operands[instruction.has_result]) or ("", 0)
        for _ in range(4):
            base = copies.get(base, base)
        return base, offset

    swapped = {location(x) for x in atomics.values() if ".cas" in x.op or ".exch" in x.op}
    last = {location(x): at for at, x in atomics.items() if ".add" not in x.op}
    return {
        at
        for at, each in routine.instructions.items()
        if each.name in ("ld", "st")
        and (
            (location(each) in swapped and (each.name == "ld" or at > last[location(each)]))
            or (each.name == "ld" and at < last.get(location(each), 0))
        )
    }


class _Move:
    """What a load and a store have in common."""

    def __init__(self, scope: Scope, words: Words, values: str, place: str) -> None:
        self._scope, self._place, self.address = scope, place, scope.address(place)
        self.space, lanes = space_of(words), lanes_of(words)
        order = words.option("volatile", "relaxed", "acquire", "release", "cv")
        self.is_strong = bool(order) and self.space not in ("local", "const", "param")
        for ignored in (("weak", "mmio"), SCOPES, ("ca", "cg", "cs", "lu", "wb", "wt"), ("nc",)):
            words.option(*ignored)
        words.drop_hints()
        self.kind = words.choice(*_TYPES)
        self.values = model.elements(values)
        words.require(len(self.values) == lanes)
        self.element = model.bits(self.kind) // 8
        self.size = self.element * lanes
        self.type = unsigned(8 * self.element)[self.kind[0] == "s" :]
        is_volatile = self.is_strong or scope.at in _beside_atomics(scope.routine)
        self.flags = ["HR_VOLATILE"] * is_volatile
        self.steps = waits.steps(scope.routine, scope.instruction)
        self.before = scope.step() if self.steps else ""

    def pointer(self, deed: str, access: str, *value: str) -> str:
        # A kernel may choose vectors only if it finds its pointers aligned for them.
        is_scalar = self.space in ("global", "") and len(self.values) == 1
        if is_scalar and self._scope.assumes_aligned(self._place, self.size):
            return self.address
        return self._scope.checked(deed, self.space, self.address, access, *value)


def _load(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    move = _Move(scope, words, operands[0], operands[1])
    address = move.address
    if scope.is_kernel_parameter((model.address(operands[1]) or [""])[0]):
        values = [f"(({move.type} *){address})[{at}]" for at in range(len(move.values))]
        return "".join(map(scope.assign, move.values, map(scope.hoist, values)))
    unused = sum(1 << at for at, x in enumerate(move.values) if x not in scope.routine.read_names)
    flags = move.flags + ["HR_ACQUIRES"] * move.is_strong
    access = scope.access(move.size, move.element, unused, flags)
    results = "".join(scope.assign(each, f"v[{at}]") for at, each in enumerate(move.values))
    if not move.is_strong:
        pointer = move.pointer("read", access)
        return f"{{ const {move.type} *v = (void *){pointer}; {results} }}"
    seen = saw(scope, "a", " + ".join(f"v[{at}]" for at in range(len(move.values))))
    return (
        f"{move.before} {{ const uint64_t a = {address}; {move.type} v[{len(move.values)}]; "
        f"hr_load_whole(v, {services(move.space)}.read(t, a, {access}), sizeof v); "
        f"{seen} {results} }}"
    )


def _store(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    move = _Move(scope, words, operands[1], operands[0])
    words.require("_" not in move.values)
    access = scope.access(move.size, move.element, flags=move.flags)
    values = ", ".join(scope.raw(each, move.kind) for each in move.values)
    if move.is_strong:
        pointer = f"{services(move.space)}.write(t, {move.address}, {access}, v)"
        store = f"hr_store_whole({pointer}, v, sizeof v);"
    else:
        store = f"{move.type} *to = (void *){move.pointer('write', access, 'v')};"
        store += "".join(f"to[{at}] = v[{at}];" for at in range(len(move.values)))
    after = scope.step(is_after=True) if move.steps else ""
    return f"{move.before} {{ const {move.type} v[] = {{{values}}}; {store} }} {after}"


def _convert(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    sign, space = "-" if words.option("to") else "+", space_of(words)
    words.choice("u64")
    shift = f" {sign} (uint64_t)b->shared" if space == "shared" else ""
    return scope.assign(operands[0], scope.raw(operands[1], "u64") + shift)


def _test_space(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    address = scope.raw(operands[1], "u64")
    shared, local = f"hr_is_shared(b, {address})", f"hr_is_local(t, {address})"
    tests = {"shared": shared, "local": local, "global": f"!{shared} && !{local}"}
    space = space_of(words)
    words.require(space in tests)
    return scope.assign(operands[0], tests[space])


def _fence(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    reach = words.option(*SCOPES, "gl")
    while words.option("sc", "acq_rel", "acquire", "release", "proxy", "async", "alias"):
        space_of(words)
    words.option("mbarrier_init")
    # One host thread runs a whole block.
    fence = f"__atomic_{'signal' if reach == 'cta' else 'thread'}_fence(__ATOMIC_SEQ_CST);"
    return fence + saw(scope, "0", "t->patience")


def _sleep(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    words.choice("u32")
    return saw(scope, "0", "0")


RULES: dict[str, Rule] = {
    "ld": _load,
    "ldu": _load,
    "st": _store,
    "cvta": _convert,
    "isspacep": _test_space,
    "membar": _fence,
    "fence": _fence,
    "nanosleep": _sleep,
}
