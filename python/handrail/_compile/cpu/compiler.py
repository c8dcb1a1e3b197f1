"""Builds the C with the host compiler."""

from pathlib import Path

from handrail import _native
from handrail._compile.cpu import instructions
from handrail._compile.cpu.library import Source
from handrail._compile.tools import locate
from handrail._compile.tools.jobs import Command
from handrail._compile.tools.workspace import Workspace

_FLAGS = ("-xc", "-std=gnu11", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-fwrapv")
_QUICKER = ("-w", "-pipe", "-U_FORTIFY_SOURCE", "-fno-stack-protector")
# GCC 12 can swap the halves of a pair that it has vectorised across the jumps of a resumption.
_SAFER = ("-fno-tree-slp-vectorize",)
_AVX2 = ("-mavx2", "-mfma", "-mf16c")
# Another compiler is worth starting for this much text.
_SHARE = 40_000


def build(space: Workspace, source: Source, needs_avx2: bool) -> bytes:
    folder = space.subfolder()
    compiler = locate.find_host_compiler("c") or locate.host_compiler("c++")
    flags = [*_FLAGS, *_QUICKER, *_SAFER, *instructions.FLAGS, *_AVX2 * needs_avx2, "-O2"]
    flags += ["-I", str(Path(locate.SUPPORT, "cpu"))]
    files = []
    for at, share in enumerate(_shares(source.pieces)):
        files.append(folder / f"kernels{at}.c")
        files[-1].write_text("\n".join([source.declarations, *share]), "ascii")
    output = folder / "kernels.so"
    link: list[str | Path] = ["-shared", "-Wl,-z,defs", "-Wl,-z,now", "-lm", "-o", output]
    if len(files) == 1:
        space.jobs.run([compiler, *flags, *files, *link])
    else:
        commands: list[Command] = [
            [compiler, *flags, "-c", each, "-o", each.with_suffix(".o")] for each in files
        ]
        _run_all(space, commands)
        space.jobs.run([compiler, *(each.with_suffix(".o") for each in files), *link])
    return output.read_bytes()


def _shares(pieces: list[str]) -> list[list[str]]:
    count = min(_native.usable_cpus(), sum(map(len, pieces)) // _SHARE, len(pieces))
    shares: list[list[str]] = [[] for _ in range(max(count, 1))]
    for piece in sorted(pieces, key=len, reverse=True):
        min(shares, key=lambda share: sum(map(len, share))).append(piece)
    return shares


def _run_all(space: Workspace, commands: list[Command]) -> None:
    """The caller may itself be one of the jobs, so it runs whatever no other has begun."""
    started = [space.jobs.submit(space.jobs.run, command) for command in commands[1:]]
    space.jobs.run(commands[0])
    for command, job in zip(commands[1:], started, strict=True):
        if job.cancel():
            space.jobs.run(command)
        else:
            job.result()
