"""Parse the command line, run a subcommand, and turn its failures into one message."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn, Protocol

from vyre import __version__
from vyre.cli.messages import complain
from vyre.errors import Error, printable


class Command(Protocol):
    """A module whose docstring is its help. It may also have a `parse(parser, words)`."""

    def configure(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: argparse.Namespace) -> int: ...


COMMANDS = "conform", "devices", "graph", "inspect", "scan"  # Modules of this package.

_YOUNG_OBJECTS = 50_000
_FAILED = 2
# What a shell reports for a process that the signal ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_FAILED, printable(f"{self.prog}: {message}; see {self.prog} --help") + "\n")


def _command(name: str) -> Command:
    return import_module(f"vyre.cli.{name}")


def _parser(name: str) -> argparse.ArgumentParser:
    parser = _Parser(f"vyre {name}", description=_command(name).__doc__)
    _command(name).configure(parser)
    return parser


def _overview(arguments: Sequence[str]) -> NoReturn:
    """Answer a command line that does not begin with a command."""
    parser = _Parser("vyre", description="A compiler and runtime for Python kernels.")
    parser.add_argument("--version", action="version", version=f"vyre {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name in COMMANDS:
        commands.add_parser(name, help=_command(name).__doc__)
    parser.parse_args(arguments)
    parser.error(f"choose a command from: {', '.join(COMMANDS)}")


def _run(arguments: Sequence[str]) -> int:
    try:
        if not arguments or arguments[0] not in COMMANDS:
            _overview(arguments)
        command = _command(arguments[0])  # It does not wait for the others to load.
        parse = getattr(command, "parse", _Parser.parse_args)
        return command.run(parse(_parser(arguments[0]), arguments[1:]))
    finally:
        if sys.stdout:
            sys.stdout.flush()  # At exit, a failure could no longer be handled.


def _discard_output() -> None:
    """Python would otherwise try again to write it, as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _status(arguments: Sequence[str]) -> int:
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


def main(arguments: Sequence[str] | None = None) -> int:
    """Without `arguments`, it is the whole of its process."""
    if arguments is not None:
        return _status(arguments)
    # Nearly all objects belong to modules and last to the end. Searching them for garbage, during
    # imports and several times at exit, would be a fifth of a short run.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    status = _status(sys.argv[1:])
    gc.freeze()
    return status
