"""The `autograd-mini` command."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from autograd_mini import __version__
from autograd_mini.cli import explain, grade, xor

_COMMANDS = {"xor": xor, "explain": explain, "grade": grade}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {' '.join(message.split())}\n")


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A pipe's default may have no ∂.
    parser = _Parser(prog="autograd-mini", description="Watch backpropagation at work.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    words = list(sys.argv[1:] if argv is None else argv)
    options, extra = parser.parse_known_args(
        explain.protected(words) if words[:1] == ["explain"] else words
    )
    if options.command == "explain" and not any(word.startswith("-") for word in extra):
        options.values += extra  # Those that followed an option.
    elif options.command == "grade" and not any(word.startswith("-") for word in extra):
        options.paths += extra
    elif extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
            status: int = _COMMANDS[options.command].run(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError, RuntimeError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    return status
