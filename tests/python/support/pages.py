"""Reads the manual's code blocks, and what the pages say of them.

Every block runs, in the order of its page, unless one of these applies:

- A `text` block is the output of the block before it, with "..." for any text. If a Python block's
  last statement raises, the output ends with the exception.
- A block whose first line is a comment with a file's name is that file, for later blocks to use.
- A comment such as `<!-- test: cuda nvcc -->`, on the line before a block, holds some of these:

    skip, REASON   it cannot be run
    signature      it lists signatures, which are compared with the real ones
    status=N       the shell's exit status
    cuda           it needs a GPU, but the fake CUDA and stand_ins.py will do
    gpu            it needs a real GPU, so only other `gpu` blocks may use what it makes
    kernels        it is written for a GPU; with none, it runs on host arrays and the CPU device
    NAME.h, libNAME.so, nvcc, ninja    it needs that header, library or program
"""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(
    r"^(?: *<!-- test: (?P<marks>[^\n]*) -->\n)?"
    r"(?P<indent> *)(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<code>.*?)^ *(?P=fence) *$",
    re.M | re.S,
)
_FILE_NAME = re.compile(r"(?://|#) ([\w-]+\.\w+)\n")


@dataclass
class Block:
    page: Path
    line: int
    language: str
    code: str
    marks: tuple[str, ...]
    output: str | None = None

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def file(self):
        named = _FILE_NAME.match(self.code)
        return named and named[1]

    @property
    def runs(self):
        return not self.file and not {"skip", "signature"} & set(self.marks)

    @property
    def status(self):
        return next((int(x[7:]) for x in self.marks if x.startswith("status=")), 0)


def blocks(page):
    text, found, end = page.read_text(), [], 0
    for match in _BLOCK.finditer(text):
        code = re.sub(f"(?m)^{match['indent']}", "", match["code"])
        follows = found and found[-1].output is None and not text[end : match.start()].strip()
        if match["language"] == "text" and follows and not match["marks"]:
            found[-1].output = code
        else:
            line = text.count("\n", 0, match.start("fence")) + 1
            marks = tuple((match["marks"] or "").replace(",", " ").split())
            found.append(Block(page, line, match["language"], code, marks))
        end = match.end()
    return found


def prose(page):
    return _BLOCK.sub("", page.read_text())


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    names = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        names.append(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"))
    return {f"{x}-{n}" if (n := names[:i].count(x)) else x for i, x in enumerate(names)}


def shows(expected, actual):
    """Whether `actual` is the output that a page prints."""
    pattern = ".*".join(map(re.escape, re.split(r"\n\.{3}\Z|\.{3}", expected.strip())))
    # Some kernels, such as gVisor's, do not say which way a faulting access went.
    pattern = re.sub(r"\b(read|wrote)\b", r"(?:\1|accessed)", pattern)
    return re.fullmatch(pattern, actual.strip(), re.S) is not None
