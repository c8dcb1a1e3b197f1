"""Writes the bindings that hr.load's functions lack, if they take or return tensors.

The file knows only their types. Their addresses come when it has loaded.
"""

import re
from collections.abc import Sequence

from handrail._compile.binary import names
from handrail._compile.request import Request, Source
from handrail._compile.source import outline
from handrail._types.model import CType, Signature

ADDRESSES = "hr_addresses"
PATH = "<bindings>"

_TENSOR = re.compile(r"\bat::Tensor(Base)?\b")


def has_tensors(signature: Signature) -> bool:
    types = (signature.result, *(each.type for each in signature.parameters))
    return not signature.kernel and any(_TENSOR.search(each.identity) for each in types)


def request(module: Request, signatures: Sequence[Signature]) -> Request:
    """Of an extension that binds them under their names."""
    lines = [
        "#include <torch/extension.h>",
        f"void *{ADDRESSES}[{len(signatures)}];",
        "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {",
    ]
    for at, each in enumerate(signatures):
        pointer = f"auto (*)({', '.join(_parameters(each))}) -> {_spelled(each.result)}"
        named = "".join(f', py::arg("{parameter.name}")' for parameter in each.parameters)
        lines += [f"using type{at} = {pointer};"]
        lines += [f'm.def("{each.name}", reinterpret_cast<type{at}>({ADDRESSES}[{at}]){named});']
    text = "\n".join([*lines, "}"]).replace("std::__cxx11::", "std::")
    source = Source(PATH, "/", text.encode(), "c++")
    layout = tuple(each for each in module.flags if each.startswith(("-D_GLIBCXX", "-std=c++")))
    return Request((source,), (), (), (), (), "/", ("-O0", *layout), "bindings", bindings_only=True)


def _parameters(signature: Signature) -> list[str]:
    """A symbol spells them in full. One with C linkage, or of a template, does not."""
    text = names.demangle(signature.symbol)
    if "(" not in text or signature.template_arguments:
        return [_spelled(each.type) for each in signature.parameters]
    return outline.items(text, text.index("("))


def _spelled(ctype: CType) -> str:
    if ctype.target and ctype.kind in ("pointer", "reference"):
        mark = "&" if ctype.kind == "reference" else "*"
        return f"{_spelled(ctype.target)}{' const' * ctype.target.const} {mark}"
    is_plain = ctype.kind == "number" and not ctype.enumerators and "float16" not in ctype.dtype
    return ctype.storage if is_plain and "complex" not in ctype.dtype else ctype.identity
