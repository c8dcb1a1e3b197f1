"""The parsed model of PTX."""

import pytest

import handrail as hr
from handrail._compile.ptx import model, parser

TEXT = r"""
.version 8.0
.target sm_80
.address_size 64
.extern .func (.param .b32 result) elsewhere (.param .b64 a);
.global .attribute(.managed) .align 8 .u64 table[2][3] = {generic(x), 0}; // a comment; {
.extern .shared .align 16 .b8 dynamic[];
.visible .entry k(.param .u64 .ptr .align 1 k_0, .param .align 8 .b8 k_1[24]) .maxntid 64, 1, 1
{
    .reg .b32 %r<3>;
    .loc 1 7 3
    .loc 2 40 1, function_name $L__info, inlined_at 1 7 3
    { .reg .pred p; again: setp.eq.u32 p, %r1, 0; @!p bra again; }
    { .reg .pred p; again: shfl.sync.up.b32 %r1|p, %r2, 1, 0, -1; }
    ld.global.L1::no_allocate.v2.u32 {%r1, %r2}, [table+-8];
    bar.sync %r1;
}
.file 1 "caf\303\251//k.cu"
"""


def instructions(function):
    return [x for x in parser.body(function).statements if isinstance(x, model.Instruction)]


def test_a_module_is_read():
    module = parser.module(TEXT)
    assert (module.version, module.architecture, module.files) == ((8, 0), 80, {1: "café//k.cu"})
    assert {name: each.size for name, each in module.variables.items()} == {
        "table": 48,
        "dynamic": None,
    }
    kernel = module.functions["k"]
    assert [(x.size, x.alignment) for x in kernel.parameters] == [(8, 8), (24, 8)]
    assert kernel.attributes == ".maxntid 64, 1, 1"
    assert module.functions["elsewhere"].code is None


def test_inner_scopes_get_their_own_names():
    test, branch, shuffle, load, barrier = instructions(parser.module(TEXT).functions["k"])
    assert branch.guard == f"!{test.results[0]}"
    assert shuffle.results[0] == "%r1"
    assert shuffle.results[1] != test.results[0]
    assert load.results == ["%r1", "%r2"]
    assert model.address(load.operands[1]) == ("table", -8)
    assert barrier.results == []
    assert load.place == model.Place(2, 40, model.Place(1, 7))


def test_what_is_printed_reads_the_same():
    module = parser.module(TEXT)
    kernel = module.functions["k"]
    printed = kernel._replace(code=parser.body(kernel).text())
    again = parser.module(str(module._replace(items=[printed]))).functions["k"]
    assert again.parameters == kernel.parameters
    assert list(map(str, instructions(again))) == list(map(str, instructions(kernel)))


@pytest.mark.parametrize(
    ("text", "value"), [("-8", -8), ("0x1FU", 31), ("017", 15), ("0", 0), ("0f3F800000", None)]
)
def test_integers(text, value):
    assert model.integer(text) == value


def test_text_that_is_not_ptx_is_refused():
    with pytest.raises(hr.CompileError, match="cannot read this PTX"):
        parser.body(parser.module(TEXT).functions["k"]._replace(code="#what"))
