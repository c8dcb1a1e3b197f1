"""Where a thread may have to let others run. A function with such a place can be resumed."""

import functools
import re

from handrail._compile.cpu.program import Routine
from handrail._compile.ptx.model import Instruction

MATRICES = {"wmma", "mma", "ldmatrix", "stmatrix", "movmatrix"}
MATRIX_MOVES = re.compile(r"wmma\.(?:load|store)|ldmatrix|stmatrix")

_TOGETHER = MATRICES | {"bar", "barrier", "shfl", "vote", "match", "redux", "elect", "activemask"}
_TOGETHER |= {"cp"}  # Only a resumable kernel's threads keep pending copies.
_POLLING = re.compile(
    r"ld\b.*\.(?:volatile|relaxed|acquire|cv)\b|mbarrier\.(?:test|try)_wait|nanosleep|membar|fence"
)


def steps(routine: Routine, instruction: Instruction) -> bool:
    """Old code counts on a warp's lanes making each volatile access to shared memory together."""
    op = instruction.op
    if ".volatile" not in op or ".global" in op or ".local" in op:
        return False
    return ".shared" in op or not routine.function.is_kernel or bool(routine.shared)


class Waits:
    def __init__(self) -> None:
        self._polls = functools.cache(self._find_polls)
        self.spinning = functools.cache(self._find_spinning)
        self._own = functools.cache(self._find_own)

    def _find_polls(self, routine: Routine) -> list[int]:
        """The instructions by which it could learn what another thread has done."""
        return [
            at
            for at, each in routine.instructions.items()
            if _POLLING.match(each.op)
            or (each.name == "atom" and any(x in routine.read_names for x in each.results))
        ]

    def _find_spinning(self, routine: Routine) -> set[int]:
        """The branches that close a loop which may be waiting for another thread."""
        polling = self._polls(routine) + [
            at
            for at, callees in routine.calls.items()
            if any(self._polls(each) for callee in callees for each in callee.reach)
        ]
        flow = routine.flow
        loops = set(map(flow.loop, polling))
        return {
            at for at in routine.instructions if flow.loop(at) in loops and flow.closes_loop(at)
        }

    def _find_own(self, routine: Routine) -> set[int]:
        return self.spinning(routine) | {
            at for at, x in routine.instructions.items() if x.name in _TOGETHER or steps(routine, x)
        }

    def is_resumable(self, routine: Routine) -> bool:
        return any(map(self._own, routine.reach))

    def places(self, routine: Routine) -> set[int]:
        calls = routine.calls.items()
        return self._own(routine) | {at for at, x in calls if any(map(self.is_resumable, x))}
