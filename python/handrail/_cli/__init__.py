"""The `handrail` command. It exits with 0 when fine, 1 for a failure and 2 for bad usage.

Each subcommand is a module with a docstring for its help, `add_arguments(parser)`, and
`run(arguments)`, which returns the exit status. It may have `STRAY_OPTIONS`, its advice for
options that it does not know.
"""

import argparse
import io
import sys
from collections.abc import Sequence

import handrail
from handrail._cli import audit, build, cache, doctor, gradient, inspect, matmul, run

_SUBCOMMANDS = {
    "run": run,
    "doctor": doctor,
    "inspect": inspect,
    "build": build,
    "audit": audit,
    "matmul": matmul,
    "gradient": gradient,
    "cache": cache,
}


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="handrail", description=handrail.__doc__)
    parser.add_argument("--version", action="version", version=handrail.__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _SUBCOMMANDS.items():
        module.add_arguments(
            subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    if not argv:
        parser.exit(2, parser.format_help())
    arguments, strays = parser.parse_known_args(argv)
    if strays:
        advice = getattr(_SUBCOMMANDS[arguments.command], "STRAY_OPTIONS", "See --help.")
        subparsers.choices[arguments.command].error(
            f"unrecognized arguments: {' '.join(strays)}. {advice}"
        )
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A path need not be valid in any encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return int(_SUBCOMMANDS[arguments.command].run(arguments))
    except handrail.Error as error:
        print(f"handrail {arguments.command}: {error}", file=sys.stderr)
        return 2 if isinstance(error, handrail.ArgumentError) else 1
    except (KeyboardInterrupt, MemoryError) as error:
        reason = "Out of memory" if isinstance(error, MemoryError) else "Interrupted"
        print(f"handrail {arguments.command}: {reason}.", file=sys.stderr)
        return 1
