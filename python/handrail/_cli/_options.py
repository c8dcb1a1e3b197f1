"""Options that several commands share."""

import argparse
from typing import TYPE_CHECKING

from handrail.errors import CompileError

if TYPE_CHECKING:
    from handrail._compile.request import Request


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        type=lambda text: text.split(",") if "," in text else text,
        default="auto",
        help="auto (the default), cpu, cuda, cuda:1, or a list such as cuda:0,cuda:1",
    )


def add_sources(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument("--verbose", action="store_true", help="show all of a compiler's errors")


def request(arguments: argparse.Namespace, arch: object, bounds: object = None) -> "Request":
    """For a GPU, from the arguments of `add_sources`."""
    from handrail._compile.request import make_request

    flags = [*(f"-D{macro}" for macro in arguments.macros), *arguments.flags]
    included, libraries = arguments.include_dirs, arguments.libraries
    return make_request(arguments.files, None, included, flags, libraries, arch, "cuda", bounds)


def as_asked(error: CompileError, arguments: argparse.Namespace) -> CompileError:
    return CompileError(error.output) if arguments.verbose and error.output else error
