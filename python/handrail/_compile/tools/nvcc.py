"""Compiles a .cu file with nvcc, host code included."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from handrail import _native
from handrail._compile import devices
from handrail._compile.binary import symbols
from handrail._compile.binary.ptx import without_instructions
from handrail._compile.source import kernel_bodies
from handrail._compile.tools import diagnostics, host, locate
from handrail._compile.tools.device_compiler import Translation
from handrail._compile.tools.workspace import Unit, Workspace, is_plain
from handrail.errors import ArgumentError, CompileError

_LEAST_PARALLEL_PTX = 1 << 20


class Nvcc:
    """A DeviceCompiler. `host_flags` go to the host compiler, after the user's."""

    def __init__(self, space: Workspace, host_flags: Sequence[str] = ()) -> None:
        self._space, self._host_flags = space, host_flags

    def translate(self, unit: Unit, instance: str = "") -> Translation:
        space = self._space
        staged = self._stage(symbols.with_probe(unit, instance))
        output, rule = staged.with_suffix(".o"), staged.with_suffix(".d")
        for_host = ["-O0", *host.host_flags(space, space.flags, host_compiler(space))]
        for_host += self._host_flags
        command = [*self._command(), *self._source_options(unit, for_host), *self._targets()]
        command += ["--keep", "--keep-dir", staged.parent, "-MD", "-MF", rule]
        messages = space.jobs.run([*command, "-c", staged, "-o", output]).messages
        diagnostics.refuse_device_variables(space, messages)
        if space.request.bindings_only and diagnostics.may_call_host(messages):
            self._debug_ptx(unit)  # Empty kernels cannot show whether the call is reached.
        space.messages.append(messages)
        space.note_dependencies(rule)
        return Translation(
            tuple(os.fsdecode(each.read_bytes()) for each in self._kept(staged, ".ptx")),
            tuple(each.read_bytes() for each in self._kept(staged, ".cubin")),
            output,
            instance and symbols.probed(output.read_bytes(), instance.partition("<")[0]),
        )

    def assemble(self, translation: Translation, ptx: Sequence[str]) -> Translation:
        space, folder = self._space, self._space.subfolder()
        images, cubins = [], []
        for text, architecture in zip(ptx, space.request.architectures, strict=True):
            source = folder / f"{architecture}.ptx"
            source.write_bytes(os.fsencode(text))
            cubins.append(source.with_suffix(".cubin"))
            command = [*self._command(), *_in_parallel(text), f"-arch={architecture}"]
            space.jobs.run([*command, "-cubin", source, "-o", cubins[-1]])
            images.append(f"--image3=kind=elf,sm={architecture[3:]},file={cubins[-1]}")
            if architecture == self._for_later_gpus():
                images.append(f"--image3=kind=ptx,sm={architecture[3:]},file={source}")
        made = translation._replace(ptx=tuple(ptx), cubins=tuple(x.read_bytes() for x in cubins))
        if not translation.host_object:
            return made
        packed, relocatable = folder / "packed", space.flags.relocatable
        packer = Path(os.path.realpath(self._command()[0])).with_name("fatbinary")
        space.jobs.run(
            [packer, f"--create={packed}", "-64", *["--device-c"] * relocatable, *images]
        )
        section = "__nv_relfatbin" if relocatable else ".nv_fatbin"
        changed = Path(shutil.copy(translation.host_object, folder))
        host.objcopy(space, changed, f"--update-section={section}={packed}")
        return made._replace(host_object=changed)

    def describe(self, unit: Unit, instance: str = "") -> bytes:
        space, unit = self._space, symbols.with_probe(unit, instance)
        debug = space.request.bindings_only and self._empty_kernels(unit)
        text, output = (space.subfolder() / name for name in ("debug.ptx", "debug.cubin"))
        text.write_bytes(os.fsencode(without_instructions(debug or self._debug_ptx(unit))))
        command = [*self._command(debug=True), self._targets()[0]]
        space.jobs.run([*command, "-cubin", text, "-o", output])
        return output.read_bytes()

    def preprocess(self, unit: Unit, *options: str) -> str:
        """For the device."""
        return self._debug_stage(unit, self._stage(unit), "-E", *options)[0]

    def _debug_ptx(self, unit: Unit) -> str:
        debug, messages = self._debug_stage(unit, self._stage(unit), "-ptx")
        diagnostics.refuse_host_calls(messages, debug)
        return debug

    def _empty_kernels(self, unit: Unit) -> str:
        """Debug PTX that serves to check launches, and costs little however large the kernels are.

        It is "" if the file does not compile that way.
        """
        emptied = self._space.subfolder() / "unit.cup"  # nvcc's suffix for what it has preprocessed
        emptied.write_bytes(os.fsencode(kernel_bodies.emptied(self.preprocess(unit))))
        try:
            return self._debug_stage(unit, emptied, "-ptx", "-w")[0]
        except CompileError:
            return ""

    def _debug_stage(self, unit: Unit, source: Path, *options: str) -> tuple[str, str]:
        """What nvcc makes of `source`, and its messages."""
        space, output = self._space, source.with_suffix(".out")
        command = [*self._command(debug=True), *self._source_options(unit, space.flags.host)]
        command.append(self._targets()[0].replace("=sm_", "=compute_"))
        finished = space.jobs.run([*command, *options, source, "-o", output])
        return os.fsdecode(output.read_bytes()), finished.messages

    def link_device_code(self, objects: list[Path]) -> Path:
        output = self._space.folder / "device_link.o"
        options = [*self._targets(), "-Xcompiler=-fPIC"]
        self._space.jobs.run([*self._command(), *options, "-dlink", *objects, "-o", output])
        return output

    def _stage(self, unit: Unit) -> Path:
        """Macros that would not survive nvcc's shell become the source's first lines."""
        lines = []
        for macro in self._space.flags.macros:
            name, equals, value = macro[2:].partition("=")
            if not is_plain(macro) and macro.startswith("-D"):
                lines.append(f"#define {name} {value if equals else 1}\n")
        return self._space.stage(unit._replace(before="".join(lines) + unit.before))

    def _kept(self, staged: Path, suffix: str) -> list[Path]:
        """nvcc puts the architecture in a file's name only where it must."""
        found = list(staged.parent.glob(f"*{suffix}"))
        return [
            next(x for x in found if len(found) == 1 or x.stem.endswith(architecture[2:]))
            for architecture in self._space.request.architectures
        ]

    def _command(self, debug: bool = False) -> list[str | Path]:
        space, flags = self._space, self._space.flags
        nvcc = locate.find_nvcc()
        if nvcc is None:
            raise CompileError(locate.missing_nvcc())
        for flag in [*flags.cuda, *flags.host, *flags.standard("cuda")]:
            if not is_plain(flag.replace(",", "")):
                raise ArgumentError(
                    f"flags has {flag!r}, which nvcc would hand to a shell. Give each flag as an "
                    "item of its own, made of letters, digits and -+=:,./_ only."
                )
        compiler = Path(host_compiler(space))
        return [
            nvcc,
            "-ccbin",
            f"{space.alias(compiler.parent)}/{compiler.name}",
            *flags.nvcc(debug),
        ]

    def _source_options(self, unit: Unit, for_host: list[str]) -> list[str]:
        space, flags = self._space, self._space.flags
        for_host = ["-iquote", space.alias(space.sources[unit.source].folder), *for_host]
        return [
            *(f"-I{space.alias(each)}" for each in [*flags.include_dirs, locate.PUBLIC_HEADERS]),
            *(f"-isystem={each}" for each in space.system_dirs[unit.source]),
            *filter(is_plain, flags.macros),
            *flags.standard("cuda"),
            *(f"-Xcompiler={flag}" for flag in for_host),
        ]

    def _targets(self) -> list[str]:
        codes = [
            *self._space.request.architectures,
            self._for_later_gpus().replace("sm", "compute"),
        ]
        return [f"-gencode=arch=compute_{x.partition('_')[2]},code={x}" for x in codes if x]

    def _for_later_gpus(self) -> str:
        request = self._space.request
        keeps_ptx = request.is_bundle and not request.on_cpu
        return devices.for_later_gpus(request.architectures) if keeps_ptx else ""


def _in_parallel(ptx: str) -> list[str]:
    """From CUDA 13, whose PTX is 9.0, threads can share a file's kernels. The code is the same."""
    repays = len(ptx) > _LEAST_PARALLEL_PTX and re.search(r"\.version (9|\d\d)\.", ptx)
    return [f"-Xptxas=--split-compile={_native.usable_cpus()}"] if repays else []


def host_compiler(space: Workspace) -> str:
    """The one that nvcc is to use."""
    chosen = space.flags.host_compiler or os.environ.get("NVCC_CCBIN")
    return (
        locate.named_compiler(chosen, space.request.folder)
        if chosen
        else locate.host_compiler("c++")
    )
