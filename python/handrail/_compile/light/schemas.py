"""Declares the operations that a source mentions, with the signatures that PyTorch gives them.

They come from the list of schemas that is installed with PyTorch, which is not imported. An
overload with a type that the light headers lack is left out, so a call of it does not compile.
"""

import importlib.util
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

# The parts of the interface that only some sources need, by the words that show it.
_HEADERS = {
    "handrail/creation.h": r"tensor|from_blob",
    "handrail/functional.h": r"nn",
    "handrail/grad_mode.h": r"NoGradGuard|\w*GradMode|InferenceMode|Auto(Dispatch|NonVariable)\w+",
    "handrail/indexing.h": r"index|index_put_|indexing",
    "handrail/tensor_checks.h": r"Tensor(Geometry)?Arg|CheckedFrom|check[A-Z]\w+",
}
# These are in tensor.h.
_BY_HAND = {"item", "to"}
# Until 2018, these took a type and then the sizes.
_TYPE_FIRST = {"empty", "ones", "rand", "randn", "zeros"}
# PyTorch has these outside its dispatcher. Each is a function in `tensors`, or is read by one.
_OUTSIDE_DISPATCHER = {
    "tensors:attribute": [
        "_version(Tensor self) -> int",
        "grad(Tensor self) -> Tensor",
        "is_leaf(Tensor self) -> bool",
        "is_nested(Tensor self) -> bool",
        "is_quantized(Tensor self) -> bool",
        "requires_grad(Tensor self) -> bool",
        "retains_grad(Tensor self) -> bool",
    ],
    "tensors:method": [
        "backward(Tensor self, Tensor? gradient=None, bool? retain=None, bool create=False) -> ()",
        "conj(Tensor self) -> Tensor",
        "is_conj(Tensor self) -> bool",
        "is_inference(Tensor self) -> bool",
        "is_neg(Tensor self) -> bool",
        "is_signed(Tensor self) -> bool",
        "requires_grad_(Tensor(a!) self, bool flag=True) -> Tensor(a!)",
        "retain_grad(Tensor self) -> ()",
    ],
    "tensors:{}": [
        "has_storage(Tensor self) -> bool",
        "is_alias_of(Tensor self, Tensor other) -> bool",
        "is_same(Tensor self, Tensor other) -> bool",
        "set_requires_grad(Tensor(a!) self, bool flag) -> Tensor(a!)",
    ],
}
_ALSO_FUNCTIONS = {"conj", "is_conj", "is_inference", "is_neg", "is_signed"}

_PLAIN_TYPES = {
    "bool": "bool",
    "int": "int64_t",
    "SymInt": "int64_t",
    "float": "double",
    "str": "std::string_view",
    **{each: each for each in ("Tensor", "Scalar", "ScalarType", "Layout", "MemoryFormat")},
    **{each: each for each in ("Device", "DeviceIndex", "Generator", "TensorOptions")},
}
_DEFAULTS = {
    "True": "true",
    "False": "false",
    "None": "std::nullopt",
    "Mean": "Reduction::Mean",
    "contiguous_format": "MemoryFormat::Contiguous",
    "long": "kLong",
}
_OPTIONS = ["dtype", "layout", "device", "pin_memory"]
_UNPACKED = ("options.dtype_", "options.layout_", "options.device_", "options.pinned_memory_")
_PARAMETER = re.compile(r"(\w+)(?:\((.*?)\))?(\S*)(?: (\w+))?(?:=(.*))?")


class _UnsupportedError(Exception):
    pass


@dataclass(frozen=True)
class _Parameter:
    base: str
    suffix: str  # such as "[2]?"
    name: str
    default: str | None = None
    written: str = ""  # its alias, if the operation writes to it
    is_keyword: bool = False


@dataclass(frozen=True)
class _Operation:
    name: str
    target: str
    parameters: list[_Parameter]
    results: list[_Parameter]
    variants: str
    writes_through_const: bool
    passes_name: bool


def headers(names: set[str]) -> dict[str, str]:
    """The generated files by include path, for a text with these identifiers."""
    methods: list[str] = []
    functions: list[str] = []
    factories: list[str] = []
    for operation in _operations(names):
        try:
            forms = [form for form in _forms(operation) if form[0] in names]
            for name, parameters in forms:
                if "function" in operation.variants:
                    functions.append(_function(operation, name, parameters))
                if "method" in operation.variants:
                    declaration, definition = _method(operation, name, parameters)
                    methods.append(declaration)
                    functions.append(definition)
            if forms and _is_factory(operation, forms[0][1]):
                factories.append(_factory(operation, *forms[0]))
        except _UnsupportedError:
            continue
    functions += [
        f"inline Tensor {name}(const DeprecatedTypeProperties &type, IntArrayRef size) {{\n"
        f"    return at::{name}(size, type);\n}}\n"
        for name in sorted(names & _TYPE_FIRST)
        if not names.isdisjoint(("CPU", "CUDA", "type"))
    ]
    parts = [
        part for part, words in _HEADERS.items() if any(map(re.compile(words).fullmatch, names))
    ]
    return {
        "handrail/methods.inc": "".join(methods),
        "handrail/functions.inc": f"namespace at {{\n{''.join(functions)}}}\n"
        f"namespace torch {{\n{''.join(factories)}}}\n"
        + "".join(f"#include <{part}>\n" for part in parts),
    }


def _installed(package: str, path: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("building an extension needs PyTorch: pip install torch")
    return (Path(spec.origin).parent / path).read_text(encoding="utf-8")


def _operations(names: set[str]) -> Iterator[_Operation]:
    outs = {name.rpartition("_")[0] for name in names if name.endswith(("_out", "_outf"))}
    derived = []
    listing = _installed("torchgen", "packaged/ATen/native/native_functions.yaml")
    for entry in listing.split("\n- func: ")[1:]:
        name = entry[: entry.index("(")].partition(".")[0]
        if name in _BY_HAND or not (name in names or name in outs or name.rstrip("_") in outs):
            continue
        fields = dict(re.findall(r"^  (\w+): *([^#\n]*)", entry, re.MULTILINE))
        if "manual_cpp_binding" not in fields:
            yield _parsed(entry.partition("\n")[0].strip(), fields)
            derived += re.findall(r"[\w.]+", fields.get("autogen", ""))
    # The list only names the out forms that PyTorch derives. A header of its own has their schemas.
    derived = [each for each in derived if each.partition(".")[0] in outs]
    if derived:
        declared = _installed("torch", "include/ATen/RegistrationDeclarations.h")
        for each in derived:
            found = re.search(rf'"aten::({re.escape(each)}\(.*?)", "dispatch"', declared)
            if found:
                yield _parsed(found[1].replace('\\"', '"'), {})
    for target, schemas in _OUTSIDE_DISPATCHER.items():
        for schema in schemas:
            if (name := schema.partition("(")[0]) in names:
                variants = "function, method" if name in _ALSO_FUNCTIONS else "method"
                operation = _parsed(schema, {"variants": variants})
                yield replace(operation, target=target.format(name), passes_name="{" not in target)


def _parsed(schema: str, fields: dict[str, str]) -> _Operation:
    overload, _, rest = schema.partition("(")
    arguments, _, results = rest.rpartition(") -> ")
    required = re.findall(r"\w+", fields.get("cpp_no_default_args", ""))
    return _Operation(
        name=overload.partition(".")[0],
        target=f"aten::{overload}",
        parameters=[
            replace(each, default=None) if each.name in required else each
            for each in _parameters(arguments)
        ],
        results=list(_parameters(results[1:-1] if results.startswith("(") else results)),
        variants=fields.get("variants", "function"),
        writes_through_const="use_const_ref_for_mutable_tensors" in fields,
        passes_name=False,
    )


def _parameters(text: str) -> Iterator[_Parameter]:
    is_keyword = False
    for part in text.split(", "):
        if part == "*":
            is_keyword = True
        elif found := _PARAMETER.fullmatch(part):
            base, alias, suffix, name, default = found.groups()
            written = alias if alias and "!" in alias else ""
            yield _Parameter(base, suffix, name or "", default, written, is_keyword)


def _forms(operation: _Operation) -> Iterator[tuple[str, list[_Parameter]]]:
    """Its C++ functions: the convenient one, and one in the schema's own order if that differs."""
    outs = [each for each in operation.parameters if each.is_keyword and each.written]
    usual = outs + [each for each in operation.parameters if each not in outs]
    names = [each.name for each in usual]
    for start in range(len(usual)):
        group = usual[start : start + 4]
        is_optional = all(each.is_keyword and each.suffix == "?" for each in group)
        if names[start : start + 4] == _OPTIONS and is_optional:
            default = "[]" if all(each.default == "None" for each in group) else None
            default = "long" if group[0].default == "long" else default
            usual[start : start + 4] = [_Parameter("TensorOptions", "", "options", default)]
            break
    yield operation.name + ("_out" if outs else ""), usual
    if outs or len(usual) < len(names):
        faithful = [replace(each, default=None) for each in operation.parameters]
        yield operation.name + ("_outf" if outs else ""), faithful


def _type(operation: _Operation, parameter: _Parameter) -> str:
    base, suffix = parameter.base, re.sub(r"\d", "", parameter.suffix)
    if base not in _PLAIN_TYPES or (parameter.written and "?" in suffix):
        raise _UnsupportedError
    item = _PLAIN_TYPES[base]
    if parameter.written and not suffix and not operation.writes_through_const:
        return "Tensor &"
    if (base, suffix) == ("Tensor", "?[]"):
        return "const handrail::light::OptionalTensors &"
    if (base, suffix) == ("bool", "[]"):
        return f"std::array<bool, {parameter.suffix[1:-1]}>"
    if (item, suffix) == ("int64_t", "[]?"):
        return "OptionalIntArrayRef"
    if suffix not in ("", "?", "[]", "[]?"):
        raise _UnsupportedError
    text = f"ArrayRef<{item}>" if "[" in suffix else item
    text = f"std::optional<{text}>" if "?" in suffix else text
    return f"const {text} &" if base in ("Tensor", "Scalar") and "[" not in suffix else text


def _default(parameter: _Parameter) -> str:
    text = parameter.default
    if text is None:
        return ""
    if text.startswith("'"):
        text = '"' + text[1:-1].replace('"', '\\"') + '"'
    elif text.startswith("["):
        text = f"{{{text[1:-1]}}}"
    return f" = {_DEFAULTS.get(text, text)}"


def _listed(operation: _Operation, parameters: Sequence[_Parameter], defaults: bool = True) -> str:
    return ", ".join(
        f"{_type(operation, each)} {each.name}{_default(each) if defaults else ''}"
        for each in parameters
    )


def _result_type(operation: _Operation) -> str:
    types = []
    for result in operation.results:
        if result.base not in _PLAIN_TYPES or result.suffix not in ("", "[]"):
            raise _UnsupportedError
        item = _PLAIN_TYPES[result.base]
        owned = f"std::vector<{item}>" if result.suffix else item
        types.append(_type(operation, result) if result.written else owned)
    return f"std::tuple<{', '.join(types)}>" if len(types) > 1 else types[0] if types else "void"


def _target(operation: _Operation) -> str:
    """With its parameters and their defaults, since a bundle may meet another PyTorch's schema."""
    if not operation.target.startswith("aten::"):
        return operation.target
    listed = ";".join(x.name + f"={x.default}" * bool(x.default) for x in operation.parameters)
    return f"{operation.target}({listed})".replace("\\", "\\\\").replace('"', '\\"')


def _body(operation: _Operation, parameters: Sequence[_Parameter], start: str = "") -> str:
    is_packed = any(each.base == "TensorOptions" for each in parameters)
    spelled = dict(zip(_OPTIONS, _UNPACKED, strict=True)) if is_packed else {}
    if is_packed:
        spelled["memory_format"] = "handrail::light::one_format(options, memory_format)"
    # Said outright, since Python's own factories would take its default device for none.
    if all(each.base != "Tensor" for each in operation.parameters) and "pin_memory" in (
        each.name for each in operation.parameters
    ):
        spelled["device"] = "options.device()" if is_packed else "device.value_or(kCPU)"
    arguments = [f'std::string_view("{operation.name}")'] if operation.passes_name else []
    for each in operation.parameters:
        if each.base == "Generator":
            arguments.append("std::nullopt")
            start += f"(void){each.name}; "
        else:
            suffix = ".items" if each.suffix == "?[]" else ""
            arguments.append(spelled.get(each.name, each.name) + suffix)
    values = ", ".join(f"hr_call({each})" for each in arguments)
    run = f'hr_call.run(&hr_site, "{_target(operation)}", {{{values}}})'
    by_alias = {each.written: each.name for each in operation.parameters}
    written = [by_alias[each.written] for each in operation.results if each.written]
    if written:
        end = (
            f"{run}; return {{{', '.join(written)}}};"
            if written[1:]
            else f"{run}; return {written[0]};"
        )
    elif operation.results:
        end = f"return handrail::light::Convert<{_result_type(operation)}>::from({run});"
    else:
        end = f"{run};"
    return f"{{\n    {start}static void *hr_site; handrail::light::Call hr_call;\n    {end}\n}}\n"


def _function(operation: _Operation, name: str, parameters: Sequence[_Parameter]) -> str:
    signature = f"{_result_type(operation)} {name}({_listed(operation, parameters)})"
    return f"inline {signature} {_body(operation, parameters)}"


def _method(operation: _Operation, name: str, parameters: Sequence[_Parameter]) -> tuple[str, str]:
    result = _result_type(operation)
    rest = [each for each in parameters if each.name != "self"]
    body = _body(operation, parameters, "Tensor &self = const_cast<Tensor &>(*this); ")
    return (
        f"inline {result} {name}({_listed(operation, rest)}) const;\n",
        f"inline {result} Tensor::{name}({_listed(operation, rest, defaults=False)}) const {body}",
    )


def _is_factory(operation: _Operation, parameters: Sequence[_Parameter]) -> bool:
    return "function" in operation.variants and any(p.base == "TensorOptions" for p in parameters)


def _factory(operation: _Operation, name: str, parameters: Sequence[_Parameter]) -> str:
    """Its form in torch::, which gives a leaf that requires a gradient if the options say so."""
    passed = ", ".join(
        "options.requires_grad(std::nullopt)" if each.base == "TensorOptions" else each.name
        for each in parameters
    )
    made = f"at::{name}({passed})"
    if not name.endswith("_like") and any(each.base == "Tensor" for each in parameters):
        made = f'HR_CALL(Tensor, "aten::detach", {made})'
    signature = f"Tensor {name}({_listed(operation, parameters)})"
    return f"inline {signature} {{\n    return handrail::light::variable({made}, options);\n}}\n"
