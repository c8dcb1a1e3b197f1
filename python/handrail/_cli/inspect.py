"""Compile source files and show their signatures."""

import argparse
import sys

from handrail.errors import CompileError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a .cu, .cpp or .c file")
    for option, name, metavar, meaning in (
        ("-I", "include_dirs", "FOLDER", "look for headers here too"),
        ("-D", "macros", "NAME[=VALUE]", "define a macro"),
        ("-l", "libraries", "LIBRARY", "link with this name or path"),
        ("--flag", "flags", "FLAG", "any other compiler flag, as in --flag=-std=c++20"),
    ):
        parser.add_argument(
            option, dest=name, action="append", default=[], metavar=metavar, help=meaning
        )
    parser.add_argument("--arch", help="such as sm_90 (default: this machine's GPUs)")
    parser.add_argument("--stubs", action="store_true", help="print a .pyi file, for editors")
    parser.add_argument("--verbose", action="store_true", help="show all of a compiler's errors")


def run(arguments: argparse.Namespace) -> int:
    from handrail._compile import cache
    from handrail._compile.request import make_request

    flags = [*(f"-D{macro}" for macro in arguments.macros), *arguments.flags]
    request = make_request(
        arguments.files,
        None,
        arguments.include_dirs,
        flags,
        arguments.libraries,
        arguments.arch,
        "cuda",
    )
    try:
        built = cache.build(request)
    except CompileError as error:
        raise CompileError(error.output) if arguments.verbose and error.output else error from None
    for warning in built.warnings:
        print(warning, file=sys.stderr)
    if arguments.stubs:
        from handrail._cli import _stubs

        print(_stubs.text(built))
        return 0
    print(str(built) or "// There are no kernels, functions or variables.")
    return 0
