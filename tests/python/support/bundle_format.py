"""Lists all that a stored bundle counts on, in the form of bundles/samples/*/format.txt."""

import inspect
import re
from pathlib import Path

import driver
import handrail as hr
from drop_ins import exports
from handrail._bundles import reading, records
from handrail._compile.light import schemas
from handrail._compile.tools import host
from handrail._types import bounds, sites

PACKAGE = Path(hr.__file__).parent
LIGHT = PACKAGE / "_compile" / "light" / "include" / "handrail"
# What built code shares with libhandrail, besides the functions that it calls.
TYPES = {
    "src/core/bounds.h": "hri_region hri_failure hri_record hri_bounds_head hri_lookups "
    "hri_bounds_pointer hri_bounds_limits hri_bounds_layout",
    "src/core/program.h": "hri_shim",
    "src/call/intercept.h": "hri_intercepted",
    "src/fault/guard/guard.h": "hri_trampoline",
    "python/handrail/_compile/support/trampoline.h": "hr_report",
    "python/handrail/_compile/support/cpu_runtime/runtime.h": "hri_memory_type hri_cpu_allocation",
}
CONSTANTS = {
    "src/core/bounds.h": "HRI_LOWEST_ADDRESS HRI_ANY_SIZE HRI_TABLE_ROOM HRI_REPORT_SLOTS",
    "src/call/startup.h": "HRI_DEFERRED_TAGS",
}
ON_CPU_ONLY = ("cuda:current_stream",)


def code(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", Path(driver.ROOT, path).read_text(), flags=re.S)


def statements(path):
    """Those at the top level, each on one line."""
    text = re.sub(r'^#.*|^extern "C" \{|^\}$', "", code(path), flags=re.M)
    found = re.findall(r"(?:[^;{}]|\{(?:[^{}]|\{[^{}]*\})*\})*;", text)
    return [" ".join(each.split()) for each in found]


def linked_symbols():
    exported = exports(PACKAGE / "libhandrail.so.0")
    return sorted(each for each in exported if "@@HANDRAIL_BUNDLE_" in each)


def _manifest():
    for cls, fields in records.RECORDS.items():
        yield from (f"{cls.__name__}.{name}: {shape.name}" for name, shape in fields.items())
    for cls in (sites.Sites, sites.Site, sites.Touch, sites.DeclaredArray):
        yield f"{cls.__name__}: {' '.join(cls._fields)}"
    yield from (f"Finding.{each.name} = {each.value}" for each in sites.Finding)
    yield from (f"{name} = {x}" for name, x in vars(bounds).items() if name.endswith("_TAG"))


def _native():
    yield "libhandrail.so.0"
    yield f"deferred tags {host._DEFERRED_TAGS:#x}"
    headers = sorted(each for each in (driver.ROOT / "src").rglob("*.h"))
    declared = [x for each in headers if "HRI_EXPORT" in each.read_text() for x in statements(each)]
    for symbol in linked_symbols():
        name = symbol.partition("@")[0]
        yield symbol
        yield from (x for x in declared if re.search(rf"HRI_EXPORT .*\b{name}\(", x))
    for path, names in TYPES.items():
        for name in names.split():
            named = re.compile(rf"typedef.*(\b{name};|\b{name}\)?\(.*\);)")
            (found,) = filter(named.fullmatch, statements(path))
            yield re.sub(r"_Alignas\(16\).*", "...", found)  # The rest is the library's own.
    for path, names in CONSTANTS.items():
        yield from (re.search(rf"#define {x} .*\S", code(path))[0] for x in names.split())
    yield from statements(LIGHT / "abi.h")


def _called_by_extensions():
    from handrail._call.extensions import cpu_device
    from handrail._call.extensions.operations import resolve

    texts = [code(each) for each in LIGHT.glob("*.h")]
    names = {x for text in texts for x in re.findall(r'"([a-z_]+:[a-z_]+)"', text)}
    for target, listed in schemas._OUTSIDE_DISPATCHER.items():
        names |= {target.format(each.partition("(")[0]) for each in listed}
    for name in sorted(names):
        found = cpu_device._REPLACED.get(name) if name in ON_CPU_ONLY else resolve(name).function
        is_own = getattr(found, "__module__", "").startswith("handrail")
        yield f"{name}({', '.join(inspect.signature(found).parameters)})" if is_own else name


def lines():
    return [*_manifest(), *_native(), *_called_by_extensions()]


def cpu_lines():
    """A bundle that has another number is translated again, so this may change with that."""
    return [str(reading.cpu_abi()), *statements(PACKAGE / "_compile/support/cpu/abi.h")]
