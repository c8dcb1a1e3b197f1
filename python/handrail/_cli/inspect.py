"""Show the signatures in source files, or in a bundle."""

import argparse
import sys
from typing import TYPE_CHECKING

from handrail._cli import _options
from handrail.errors import CompileError

if TYPE_CHECKING:
    from handrail._compile.products import Build


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_sources(parser)
    parser.add_argument("--arch", help="such as sm_90 (default: this machine's GPUs)")
    parser.add_argument("--stubs", action="store_true", help="print a .pyi file, for editors")


def _in_bundle(path: str) -> "Build":
    """None of its code runs."""
    from handrail._bundles import reading
    from handrail._call.load import bundles

    return reading.parsed(bundles.content_of(path), path, lambda _: False).build


def run(arguments: argparse.Namespace) -> int:
    from handrail._compile import cache
    from handrail._compile.request import BUNDLE_SUFFIX

    try:
        if len(arguments.files) == 1 and arguments.files[0].endswith(BUNDLE_SUFFIX):
            built = _in_bundle(arguments.files[0])
        else:
            built = cache.build(_options.request(arguments, arguments.arch))
    except CompileError as error:
        raise _options.as_asked(error, arguments) from None
    for warning in built.warnings:
        print(warning, file=sys.stderr)
    if arguments.stubs:
        from handrail._cli import _stubs

        print(_stubs.text(built))
        return 0
    print(str(built) or "// There are no kernels, functions or variables.")
    return 0
