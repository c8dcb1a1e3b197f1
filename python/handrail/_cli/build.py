"""Compile source files into one bundle, which hr.load opens with no compiler."""

import argparse
import sys
from pathlib import Path

from handrail._cli import _options
from handrail.errors import ArgumentError, CompileError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_sources(parser)
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="FILE", help="such as kernels.handrail"
    )
    parser.add_argument(
        "--arch",
        action="append",
        default=[],
        help="such as sm_80,sm_90 (default: this machine's GPUs, or else those two)",
    )
    parser.add_argument(
        "--instantiate",
        action="append",
        default=[],
        metavar="INSTANCE",
        help="add an instance of a template, such as 'fill<float>'",
    )
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), help="hold code for this device only (default: both)"
    )
    parser.add_argument(
        "--bounds",
        choices=("all", "writes", "off"),
        default="all",
        help="which of the kernels' accesses are checked (default: all)",
    )


def run(arguments: argparse.Namespace) -> int:
    from handrail._bundles import building
    from handrail._cli import _files
    from handrail._compile import devices
    from handrail._compile.request import BUNDLE_SUFFIX, named_architectures

    if not arguments.output.name.endswith(BUNDLE_SUFFIX):
        raise ArgumentError(
            f"The output is {_files.quoted(arguments.output)}. End its name in {BUNDLE_SUFFIX}, by "
            "which hr.load knows a bundle."
        )
    named = named_architectures([x.strip() for each in arguments.arch for x in each.split(",")])
    request = _options.request(arguments, building.architectures(named), arguments.bounds)
    with _files.replacing(arguments.output) as file:
        try:
            packed = building.build(request, arguments.device or "auto", arguments.instantiate)
        except CompileError as error:
            raise _options.as_asked(error, arguments) from None
        file.write(packed.content)
    bundle, build = packed.bundle, packed.bundle.build
    for warning in packed.warnings:
        print(warning, file=sys.stderr)
    made = {each.name for binary in build.binaries for each in binary.signatures}
    for name in dict.fromkeys(each.name for each in build.templates if each.name not in made):
        print(
            f"{name} has no instance. To call it, add --instantiate '{name}<...>'.", file=sys.stderr
        )
    targets = list(bundle.architectures) if bundle.cuda else []
    if targets and (later := devices.for_later_gpus(targets)):
        targets.append(f"any GPU after {later}")
    targets += ["the CPU"] if bundle.cpu or not targets else []
    print(f"{arguments.output} has code for {', '.join(targets)}.")
    return 0
