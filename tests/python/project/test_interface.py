"""The exported symbols, the Python names and the command line are those that are recorded."""

import difflib
import os
import re
from pathlib import Path

import pytest

import driver
import handrail as hr
import interface

PACKAGE = Path(hr.__file__).parent
LISTS = {
    "symbols.txt": lambda: interface.symbols(PACKAGE),
    "python.txt": interface.python_names,
    "command_line.txt": interface.command_line,
}


@pytest.mark.parametrize("name", LISTS)
def test_the_interface_is_as_recorded(name):
    path, found = interface.RECORDED / name, list(LISTS[name]())
    recorded = path.read_text().splitlines()
    if os.environ.get("HANDRAIL_TEST_RECORD"):
        path.write_text("".join(f"{line}\n" for line in found))
    changes = "\n".join(difflib.unified_diff(recorded, found, str(path), "now", lineterm="", n=0))
    assert not changes, f"{changes}\nIf this is meant, run once with HANDRAIL_TEST_RECORD=1."


def test_the_library_exports_what_the_header_declares():
    header = (driver.ROOT / "include" / "handrail.h").read_text()
    declared = set(re.findall(r"^HR_API .*?(\w+)\(", header, re.MULTILINE))
    exported = re.findall(r"libhandrail\.so\.0 (hr_\w+)@@", "\n".join(interface.symbols(PACKAGE)))
    assert set(exported) == declared


def test_all_lists_every_public_name():
    public = {name for name in dir(hr) if not name.startswith("_")}
    assert public - {"cpp_extension"} == {*hr.__all__, "errors"}  # It is imported by name.
    errors = {name for name in dir(hr.errors) if not name.startswith("_")}
    assert errors <= set(hr.__all__)
