"""Parse the command line, run a subcommand, and turn its failures into one message."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

from vyre import __version__
from vyre.cli import conform, devices, graph, inspect, scan
from vyre.cli.messages import complain
from vyre.errors import Error, printable


class Command(Protocol):
    """A module whose docstring is its help."""

    def configure(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: argparse.Namespace) -> int: ...


COMMANDS: dict[str, Command] = {
    "conform": conform,
    "devices": devices,
    "graph": graph,
    "inspect": inspect,
    "scan": scan,
}

_FAILED = 2
# What a shell reports for a process that the signal ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A command may read its words itself, with a function that it sets as `parse`."""
        parse = self.get_default("parse")
        return (parse(args), []) if parse else super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        self.exit(_FAILED, printable(f"{self.prog}: {message}; see {self.prog} --help") + "\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("vyre", description="A compiler and runtime for Python kernels.")
    parser.add_argument("--version", action="version", version=f"vyre {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        command.configure(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    return parser


def _run(arguments: Sequence[str] | None) -> int:
    try:
        parser = _parser()
        options = parser.parse_args(arguments)
        if options.command is None:
            parser.error(f"choose a command from: {', '.join(COMMANDS)}")
        return COMMANDS[options.command].run(options)
    finally:
        if sys.stdout:
            sys.stdout.flush()  # At exit, a failure could no longer be handled.


def _discard_output() -> None:
    """Python would otherwise try again to write it, as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except Error as error:
        complain(f"vyre: {error}")
    except OSError as error:
        _discard_output()
        complain(printable(f"vyre: {error}"))
    return _FAILED
