"""C types, and the signatures of functions and variables."""

from typing import Literal, NamedTuple

Kind = Literal[
    "void", "number", "pointer", "reference", "stream", "array", "struct", "opaque", "unsupported"
]


class CType(NamedTuple):
    """A type in the compiler's layout. An enum is a number that has enumerators.

    An opaque type has no known size, and an unsupported one has a size but no safe conversion.
    Pointers to both can be passed.
    """

    kind: Kind
    spelling: str
    """As the source has it, such as "const size_t"."""
    identity: str
    """Free of typedefs and qualifiers: equal for types that C would mix."""
    size: int = 0
    alignment: int = 1
    const: bool = False
    dtype: str = ""
    """Of a number, or of every element of a gapless array or struct such as float4."""
    storage: str = ""
    """For a number, a built-in C++ type that travels in the same registers."""
    target: "CType | None" = None
    """What a pointer or reference points at, or an array's element."""
    length: int = 0
    fields: "tuple[Field, ...]" = ()
    enumerators: tuple[tuple[str, int], ...] = ()
    problem: str = ""
    """Why a value of this type cannot be passed, if it cannot."""
    depth: int = 0
    """How many structs, arrays and pointers it nests."""
    parts: int = 0
    """How many fields and targets it has at every level, with repeats: what hashing it costs."""
    group: "Group | None" = None
    """For a union, or a struct with an anonymous one, which of its fields are alternatives."""
    prototype: "tuple[CType, ...]" = ()
    """For a function, which is opaque: its result and then its parameters, if all are known."""
    foreign: bool = False
    """Whether it is an enum from a header that is not the user's."""

    @property
    def has_pointers(self) -> bool:
        """Whether it is a pointer, a reference or a stream, or holds one."""
        if self.kind == "array" and self.target:
            return self.target.has_pointers
        is_one = self.kind in ("pointer", "reference", "stream")
        return is_one or any(each.type.has_pointers for each in self.fields)

    def holding(self, target: "CType | None" = None, fields: "tuple[Field, ...]" = ()) -> "CType":
        """This type with that target or those fields."""
        held = [target] if target else [each.type for each in fields]
        return self._replace(
            target=target,
            fields=fields,
            depth=1 + max((each.depth for each in held), default=0),
            parts=sum(1 + each.parts for each in held),
        )


class Field(NamedTuple):
    name: str
    type: CType
    offset: int


class Group(NamedTuple):
    """The members of a union or struct: the names of fields, and anonymous groups."""

    is_union: bool
    offset: int
    """In the group that holds it."""
    size: int
    alignment: int
    items: "tuple[str | Group, ...]"


class Default(NamedTuple):
    """A default argument."""

    parameter: str
    text: str
    value: int | float | str | bytes | None
    """Bytes are a value of the parameter's type, as it lies in memory."""


class Parameter(NamedTuple):
    name: str
    type: CType
    extent: str = ""
    """For one that is declared as an array, its length, as a formula of the other parameters."""


KEPT = "hr_kept_"
"""Starts the symbol of a generated pointer to what has no exported symbol of its own."""

VOID = CType("void", "void", "void")
INTEGER_STORAGE = {1: "char", 2: "short", 4: "int", 8: "long"}
_POINTER_BYTES = 8


def opaque(name: str) -> CType:
    return CType("opaque", name, name, problem="which has no definition")


def unsupported(name: str, size: int, problem: str) -> CType:
    alignment = min(size & -size, 16) or 1
    return CType("unsupported", name, name, size, alignment, problem=problem)


def number(name: str, dtype: str, size: int, storage: str, alignment: int = 0) -> CType:
    identity = "char" if name == "char" else dtype
    return CType("number", name, identity, size, alignment or size, dtype=dtype, storage=storage)


def integer(name: str, size: int, signed: bool) -> CType:
    storage = f"{'signed' if signed else 'unsigned'} {INTEGER_STORAGE[size]}"
    return number(name, f"{'' if signed else 'u'}int{size * 8}", size, storage)


def pointer_to(target: CType, mark: str = "*") -> CType:
    if target.identity == "CUstream_st" and mark == "*":
        return CType("stream", "cudaStream_t", "cudaStream_t", _POINTER_BYTES, _POINTER_BYTES)
    if target.spelling.endswith("]"):
        spelling = target.spelling.replace("[", f" ({mark})[", 1)
    elif target.spelling.endswith(")") and "(*" not in target.spelling:
        spelling = target.spelling.replace("(", f"({mark})(", 1)
    else:
        spelling = target.spelling + (mark if target.spelling.endswith("*") else f" {mark}")
    return CType(
        "pointer" if mark == "*" else "reference",
        spelling,
        f"{target.identity} *",
        _POINTER_BYTES,
        _POINTER_BYTES,
    ).holding(target)


def declarator(ctype: CType, name: str) -> str:
    """Declares `name` as C does: "float *x", "float (*rows)[3]"."""
    spelling = ctype.spelling
    if "(*)" in spelling:
        return spelling.replace("(*)", f"(*{name})", 1)
    return spelling + name if spelling.endswith(("*", "&")) else f"{spelling} {name}"


class Signature(NamedTuple):
    """A kernel or host function as the compiler saw it. str() gives its C declaration."""

    name: str
    """With its namespaces, and without template arguments."""
    symbol: str
    parameters: tuple[Parameter, ...]
    result: CType
    kernel: bool = False
    template_arguments: str = ""
    """Such as "<float, 32>", for an instance of a template."""
    variadic: bool = False
    promotes: bool = False
    """An old-style C definition receives a float as a double, and a char as an int."""
    file: str = ""
    line: int = 0
    unavailable: str = ""
    """Why it cannot be called whatever its types are, if it cannot."""
    defaults: tuple[Default, ...] = ()

    @property
    def problem(self) -> str:
        """Why it cannot be called, or ""."""
        if self.unavailable:
            return self.unavailable
        if self.variadic:
            return "it takes a variable number of arguments, whose types are unknown"
        for name, ctype, _ in self.parameters:
            if ctype.problem:
                return f"its parameter {name} has the type {ctype.spelling}, {ctype.problem}"
        if self.result.problem:
            return f"it returns {self.result.spelling}, {self.result.problem}"
        return ""

    def __str__(self) -> str:
        defaults = {each.parameter: f" = {each.text}" for each in self.defaults}
        parameters = [
            declarator(x.type, x.name) + defaults.get(x.name, "") for x in self.parameters
        ]
        listed = ", ".join([*parameters, "..."] if self.variadic else parameters)
        head = declarator(self.result, self.name + self.template_arguments)
        return f"{'__global__ ' if self.kernel else ''}{head}({listed})"


class Variable(NamedTuple):
    """A __device__ or __constant__ variable."""

    name: str
    symbol: str
    type: CType
    constant: bool

    def __str__(self) -> str:
        space = "__constant__" if self.constant else "__device__"
        return f"{space} {_definition(self.type, self.name)}"


class Global(NamedTuple):
    """A constant, or a variable of host code."""

    name: str
    symbol: str
    type: CType
    content: bytes = b""
    """The value of a constant in a file that has only kernels."""

    def __str__(self) -> str:
        return "constexpr " * bool(self.content) + _definition(self.type, self.name)


def _definition(ctype: CType, name: str) -> str:
    axes = ""
    while ctype.kind == "array" and ctype.target:
        ctype, axes = ctype.target, f"{axes}[{ctype.length or ''}]"
    return declarator(ctype, name) + axes
