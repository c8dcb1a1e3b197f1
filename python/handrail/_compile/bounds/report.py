"""The PTX with which a thread reports its failure. src/core/bounds.h describes the record."""

from handrail._compile.bounds import layout
from handrail._compile.ptx.model import Function, Variable
from handrail._types.bounds import FIRST_TABLE_TAG, FIRST_VARIABLE_TAG

NAME = "__hr_report"
FAILED_LAUNCH = 8
"""Where the record says which launch has failed, for threads that wait for one another."""
LAST_TABLE_TAG = FIRST_VARIABLE_TAG - 1
_BEST, _USED, _SLOTS, _SLOT_COUNT, _SLOT_SIZE = 0, 16, 24, 8, 128
_PARAMETERS = (
    ("b64", "bounds"),
    ("b32", "function"),
    ("b32", "site"),
    ("b32", "lo"),
    ("b32", "hi"),
)


def table_address(result: str, bounds: str, test: str) -> list[str]:
    """A table that lies in the parameter is given by its offset."""
    return [
        f"ld.u64 {result}, [{bounds}+{layout.TABLE}];",
        f"setp.lt.u64 {test}, {result}, 65536;",
        f"@{test} add.s64 {result}, {result}, {bounds};",
    ]


def call(*arguments: str) -> list[str]:
    """The arguments are those of _PARAMETERS."""
    names = [f"{NAME}_in_{name}" for _, name in _PARAMETERS]
    lines = [
        f".param .{kind} {name};\nst.param.{kind} [{name}], {argument};"
        for (kind, _), name, argument in zip(_PARAMETERS, names, arguments, strict=True)
    ]
    return ["{", *lines, f"call {NAME}, ({', '.join(names)});", "}"]


def function() -> Function:
    """The first thread of the first launch wins, so the report is the same in every run."""
    own = [f"{NAME}_{name}" for _, name in _PARAMETERS]
    number = "".join(
        f"mov.u32 %a, %n{unit}.{axis}; cvt.u64.u32 %x, %a; mov.u32 %a, %{unit}.{axis};\n"
        "cvt.u64.u32 %y, %a; mad.lo.u64 %thread, %thread, %x, %y;\n"
        for unit in ("ctaid", "tid")
        for axis in "zyx"
    )
    specials = ["dynamic_smem_size", *(f"{x}.{axis}" for x in ("ctaid", "tid") for axis in "xyz")]
    words = [f"ld.param.b32 %a, [{name}];" for name in own[1:]]
    words += [f"mov.u32 %a, %{name};" for name in specials]
    stores = "\n".join(
        f"{x} st.global.u32 [%slot+{8 + layout.EXTENT_SIZE + 4 * at}], %a;"
        for at, x in enumerate(words)
    )
    copy = "\n".join(
        f"ld.u64 %x, [%extent+{at}]; st.global.u64 [%slot+{8 + at}], %x;"
        for at in range(0, layout.EXTENT_SIZE, 8)
    )
    table = "\n".join(table_address("%extent", "%bounds", "%p"))
    code = f"""
        .reg .pred %p; .reg .b32 %a, %tag;
        .reg .b64 %bounds, %record, %key, %thread, %slot, %extent, %x, %y;
        ld.param.b64 %bounds, [{own[0]}];
        ld.u64 %record, [%bounds+{layout.RECORD}];
        ld.u64 %key, [%bounds+{layout.LAUNCH}];
        st.volatile.global.u64 [%record+{FAILED_LAUNCH}], %key;
        mov.u64 %thread, 0;
        {number}
        min.u64 %thread, %thread, {(1 << 40) - 1};
        or.b64 %key, %key, %thread;
        not.b64 %key, %key;
        atom.global.max.u64 %x, [%record+{_BEST}], %key;
        setp.ge.u64 %p, %x, %key;
        @%p bra {NAME}_done;
        atom.global.add.u32 %a, [%record+{_USED}], 1;
        and.b32 %a, %a, {_SLOT_COUNT - 1};
        mad.wide.u32 %slot, %a, {_SLOT_SIZE}, %record;
        add.s64 %slot, %slot, {_SLOTS};
        st.global.u64 [%slot], %key;
        {stores}
        ld.param.b32 %tag, [{own[2]}];
        and.b32 %tag, %tag, 65535;
        setp.ge.u32 %p, %tag, {LAST_TABLE_TAG};
        @%p bra {NAME}_raise;
        {table}
        setp.lt.u32 %p, %tag, {FIRST_TABLE_TAG};
        @%p add.s64 %extent, %bounds, {layout.HEAD_SIZE};
        and.b32 %tag, %tag, {FIRST_TABLE_TAG - 1};
        mad.wide.u32 %extent, %tag, {layout.EXTENT_SIZE}, %extent;
        {copy}
        {NAME}_raise:
        membar.sys;
        ld.u64 %x, [%bounds+{layout.FLAG}];
        mov.u32 %a, 1;
        st.volatile.global.u32 [%x], %a;
        {NAME}_done:
        ret;"""
    parameters = tuple(
        Variable(name, "param", kind, 1, int(kind[1:]) // 8, "", "", f".param .{kind} {name}")
        for (kind, _), name in zip(_PARAMETERS, own, strict=True)
    )
    return Function(NAME, False, "", (), parameters, "", code)
