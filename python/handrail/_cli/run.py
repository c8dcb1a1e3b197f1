"""Run a Python script, and explain it if native code crashes."""

import argparse

from handrail._cli import _scripts
from handrail.errors import ArgumentError

STRAY_OPTIONS = (
    "The script's options go after SCRIPT. Python's own, such as -m, are not taken: "
    "for a module, write a script that calls runpy.run_module."
)
_TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--extensions] [--sanitize] [--tool TOOL] SCRIPT [ARGUMENT ...]"
    parser.add_argument(
        "--extensions",
        action="store_true",
        help="build and check the script's PyTorch extensions with handrail.cpp_extension",
    )
    parser.add_argument(
        "--sanitize",
        action="store_true",
        help="also check every GPU access with compute-sanitizer (slow)",
    )
    parser.add_argument(
        "--tool",
        choices=_TOOLS,
        metavar="TOOL",
        help=f"sanitize with this one of {', '.join(_TOOLS)} (default: the first)",
    )
    # PARSER takes one word and all that follow it, "--" included.
    parser.add_argument(
        "words", nargs=argparse.PARSER, metavar="SCRIPT", help="the script and its own arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    from handrail._diagnose.run import launch, sanitize

    script, *rest = arguments.words[1:] if arguments.words[0] == "--" else arguments.words
    if arguments.sanitize and script in _TOOLS and rest:
        raise ArgumentError(f"To choose a tool, write --sanitize --tool {script}.")
    if script != "-":
        _scripts.check(script, "handrail run train.py --epochs 1", folder_runs=True)
    variables = launch.environment(arguments.extensions)
    if arguments.sanitize or arguments.tool:
        return sanitize.run(arguments.tool or _TOOLS[0], script, rest, variables)
    return launch.become(script, rest, variables)
