"""What a kernel's PTX demands of its launches."""

import re
from collections.abc import Iterator

from handrail._compile.products import Demands
from handrail._compile.ptx import model, parser

_CLUSTER = re.compile(r"\.reqnctapercluster([\s\d,]+)")
# The driver tells a cooperative launch where its barrier is through this register.
_GRID_BARRIER = "%envreg2"


def demands(text: str) -> Iterator[Demands]:
    """Those of the kernels that have any."""
    if _GRID_BARRIER not in text and not _CLUSTER.search(text):
        return
    functions = parser.module(text).functions
    for kernel in (each for each in functions.values() if each.is_kernel):
        reached, pending = {}, [kernel.name]
        while pending:
            if (name := pending.pop()) in functions and name not in reached:
                reached[name] = functions[name].code or ""
                pending += set(model.NAME.findall(reached[name])) if "call" in reached[name] else ()
        code = "".join(reached.values())
        sizes = _CLUSTER.search(kernel.attributes)
        cluster = (*map(int, sizes[1].split(",")), 1, 1)[:3] if sizes else ()
        if (is_cooperative := _GRID_BARRIER in code and "atom." in code) or cluster:
            yield Demands(kernel.name, is_cooperative, cluster)
