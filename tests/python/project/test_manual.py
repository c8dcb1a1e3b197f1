"""The manual's code runs and prints what the pages say. pages.py describes a block's marks."""

import ast
import fcntl
import functools
import importlib.util
import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import binding
import driver
import handrail as hr
import loading
import pages
from binaries import python
from handrail._compile.tools import locate

# The tests of the packages run these pages' code, against an installed copy.
ABOUT_INSTALLING = ("install.md", "c-api.md")
BLOCKS = [
    x for page in pages.PAGES if page.name not in ABOUT_INSTALLING for x in pages.blocks(page)
]
TEXTS = [*pages.PAGES, pages.ROOT / "CONTRIBUTING.md", pages.ROOT / "CHANGELOG.md"]
RUNNER = Path(pages.__file__).with_name("page_runner.py")
OPTIONAL = ("cupy", "dask", "jax", "PIL", "torch")
PATH = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
NO_GPU = {"HANDRAIL_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}


def each(blocks):
    def marks(block):
        return [getattr(pytest.mark, x) for x in ("cuda", "gpu") if block.runs and x in block.marks]

    return [pytest.param(x, id=str(x), marks=marks(x)) for x in blocks]


def needs(block):
    """What a block needs besides a C compiler."""
    found = [x for x in block.marks if not x.startswith("status=") and x != "kernels"]
    found += [x for x in OPTIONAL if re.search(rf"^(import|from) {x}\b", block.code, re.M)]
    if "__global__" in block.code or re.search(r"\.cu\b", block.code):
        found.append("nvrtc")
    return [x for x in found if x != "cupy" or driver.REAL]


@functools.cache
def has(need):
    try:
        if need.endswith(".h"):
            return bool(binding.declared(need))
        if ".so" in need:
            return python("-c", f"import ctypes; ctypes.CDLL({need!r})").returncode == 0
        if need == "nvrtc":
            return loading.real_nvrtc() is not None
    except pytest.skip.Exception:
        return False
    if need in OPTIONAL:
        return importlib.util.find_spec(need) is not None
    return {
        "cuda": driver.REAL or driver.FAKE,
        "gpu": driver.REAL,
        "nvcc": locate.find_nvcc(),
        "ninja": shutil.which("ninja", path=PATH),
    }[need]


def missing(block):
    """The first thing that this machine lacks for a block, or for one that it may build on."""
    earlier = [x for x in BLOCKS if x.page == block.page and x.line < block.line and x.runs]
    used = [block, *(x for x in earlier if "gpu" not in x.marks)]
    return next((need for x in used for need in needs(x) if not has(need)), None)


def run_page(page, folder):
    blocks = [x for x in BLOCKS if x.page == page and x.runs and not missing(x)]
    (commands := folder / "bin").mkdir(parents=True)
    for name, words in {"python": "", "handrail": "-m handrail"}.items():
        (commands / name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {words} "$@"\n'
        )
        (commands / name).chmod(0o755)
    changes = {"PATH": f"{commands}:{PATH}", "TORCH_EXTENSIONS_DIR": folder / "extensions"}
    if not driver.REAL and not any("cuda" in x.marks for x in blocks):
        changes |= NO_GPU
    done = python(RUNNER, page, folder, *(x.line for x in blocks), **changes)
    (folder / "stderr").write_text(f"The page ended with status {done.returncode}.\n{done.stderr}")


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """Gives a block's status and output. Each page runs once, however many workers there are."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def of(block):
        folder = base / f"manual-{block.page.stem}"
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                run_page(block.page, folder)
        record = folder / f"{block.line}.json"
        assert record.exists(), (folder / "stderr").read_text()
        return json.loads(record.read_text())

    return of


@pytest.mark.parametrize("block", each(x for x in BLOCKS if x.runs))
def test_a_block_runs(block, outcome):
    if need := missing(block):
        pytest.skip(f"needs {need}")
    status, output = outcome(block)
    assert status == block.status, output
    if block.output is not None:
        assert pages.shows(block.output, output), f"The page has:\n{block.output}\nnot:\n{output}"


@pytest.mark.parametrize(("position", "call"), [(0, "load_inline("), (1, "hr.load(")])
def test_the_first_examples_are_whole_scripts_that_need_no_gpu(tmp_path, position, call):
    block = [x for x in BLOCKS if x.runs][position]
    if need := missing(block):
        pytest.skip(f"needs {need}")
    assert block.page.name == "README.md" and call in block.code
    (tmp_path / "first.py").write_text(block.code)
    done = python(tmp_path / "first.py", **NO_GPU)
    assert (done.returncode, done.stdout) == (0, block.output), done.stderr


@pytest.mark.parametrize("page", sorted({x.page for x in BLOCKS}), ids=lambda x: x.name)
def test_no_block_escapes(page):
    """This also covers the blocks that cannot run here."""
    blocks = [x for x in BLOCKS if x.page == page]
    for i, block in enumerate(blocks):
        if "skip" in block.marks:
            assert block.marks[1:], f"{block} does not say why it is skipped."
        elif block.file:
            name = rf"\b{re.escape(block.file)}\b|^from {Path(block.file).stem} import"
            users = [x for x in blocks[i:] if x.runs and re.search(name, x.code, re.M)]
            assert users, f"No block uses {block.file}."
        else:
            assert block.language in ("python", "sh"), f"{block} needs a file name or a mark."
            assert block.output or "print(" not in block.code, f"{block} shows no output."
        if block.language == "python" and "signature" not in block.marks:
            ast.parse(block.code, str(block))
        elif block.language == "sh":
            subprocess.run(["bash", "-n", "-c", block.code], check=True)


@pytest.mark.parametrize("block", each(x for x in BLOCKS if "signature" in x.marks))
def test_a_listed_signature(block):
    joined = re.sub(r"\(\n +", "(", block.code).replace(",\n)", ")")
    for line in re.sub(r",\n +", ", ", joined).splitlines():
        name, parameters = re.fullmatch(r"hr\.(\w+)(\(.*\))", line).groups()
        real = inspect.signature(getattr(hr, name))
        bare = [x.replace(annotation=x.empty) for x in real.parameters.values()]
        assert parameters.replace('"', "'") == str(inspect.Signature(bare))


@pytest.mark.parametrize("page", TEXTS, ids=lambda x: x.name)
def test_links_and_names(page):
    broken = [x for x in re.findall(r"\bhr\.(\w+)", page.read_text()) if not hasattr(hr, x)]
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", pages.prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in pages.anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", TEXTS, ids=lambda x: x.name)
def test_the_paths_that_a_page_names(page):
    """A path starts at the repository's root, or with an underscore in the Python package."""
    pattern = r"`((?:bench|examples|include|python|src|tests|tools|_[a-z]+)/[\w./-]*)`"
    roots = (pages.ROOT, pages.ROOT / "python" / "handrail")
    paths = re.findall(pattern, pages.prose(page))
    assert [x for x in paths if not roots[x.startswith("_")].joinpath(x).exists()] == []


def test_the_reference_has_every_public_name():
    text = pages.prose(pages.ROOT / "docs" / "python-api.md")
    assert [x for x in hr.__all__ if f"`hr.{x}`" not in text] == []


def test_the_readme_lists_every_page():
    table = pages.PAGES[0].read_text().partition("## Manual")[2]
    assert [x.name for x in pages.PAGES[1:] if f"(docs/{x.name})" not in table] == []


def test_the_checks_notice_a_stale_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nprint(1 + 1)\n```\n```text\n3\n```\n\n"
        "```python\nimport handrail as hr\nhr.view(None)\n```\n\n"
        "- In a list:\n\n  ```sh\n  false\n  true\n  ```\n"
    )
    blocks = pages.blocks(page)
    assert [x.runs for x in blocks] == [True] * 3
    python(RUNNER, page, tmp_path, *(x.line for x in blocks))
    results = [json.loads((tmp_path / f"{x.line}.json").read_text()) for x in blocks]
    assert [status for status, _ in results] == [0, 1, 1]
    assert results[0][1] == "2\n" and not pages.shows(blocks[0].output, "2\n")
    assert pages.shows("a ... z", "a b\nc z") and not pages.shows("a ... y", "a b y z")
