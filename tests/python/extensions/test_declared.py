"""Reading preprocessed text: what headers declare, and where kernels' bodies are."""

from types import SimpleNamespace

import pytest

from handrail._compile.light.declared import Declared
from handrail._compile.source.kernel_bodies import emptied

pytest.importorskip("torch")

OUTPUT = """# 1 "/theirs.h"
#define OUTER(parameter) INNER(parameter)
#define INNER(x) int by_macro = x;
#define UNUSED int by_unused;
extern "C" { int (*hook)(int parameter); enum { LISTED }; }
inline namespace v1 { const char *text = "} quoted"; }
namespace at __attribute__((visibility("default"))) {
enum class Kind { Scoped };
inline int function(int parameter) { int local; }
class Tensor : public TensorBase {
    Tensor narrow(int length = 1) const;
    friend void befriended(Tensor) {}
};
}
int after;
# 1 "/mine.cpp"
int mine;
"""


@pytest.mark.parametrize(
    ("lookup", "expected"),
    [
        (Declared.globally, "hook LISTED text after"),
        (Declared.in_a_namespace, "hook LISTED text after function befriended"),
        (Declared.in_tensor, "narrow befriended"),
        (lambda self, name: name in self.by_macros(["OUTER"]), "by_macro UNUSED"),
    ],
)
def test_each_name_is_found_in_its_scope(lookup, expected):
    space = SimpleNamespace(unalias=str, own_file="/mine.cpp".__eq__)
    names = """hook LISTED text after function narrow befriended by_macro UNUSED by_unused parameter
        quoted Scoped local length mine"""
    declared = Declared(space, OUTPUT)
    assert [name for name in names.split() if lookup(declared, name)] == expected.split()


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (
            'void k(A a = {1}) { if (a) { f(\'}\', "}", R"x(")})x"); } }',
            "void k(A a = {1}) {::hr_use(a);}",
        ),
        (
            'void k()\n# 2 "{"\n{ a;\n#pragma unroll\n# 9 "b"\n}',
            'void k()\n# 2 "{"\n{::hr_use();\n\n# 9 "b"\n}',
        ),
        ("void k();", "void k();"),
        ("If<A{1}> k() { a; }", "If<A{1}> k() { a; }"),
    ],
)
def test_only_the_body_of_a_kernel_is_emptied(kernel, expected):
    around = "__attribute__((global)) {} void host() {{ b; }}"
    assert emptied(around.format(kernel)).partition("\n")[2] == around.format(expected)
