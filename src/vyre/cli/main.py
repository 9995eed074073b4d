"""Parse the command line, run a subcommand, and turn its failures into one message."""

from __future__ import annotations

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn, Protocol

from vyre import __version__
from vyre.cli.messages import complain
from vyre.errors import Error, printable


class Command(Protocol):
    """A module whose docstring is its help."""

    def configure(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: argparse.Namespace) -> int: ...


COMMANDS = "conform", "devices", "graph", "inspect", "scan"  # Modules of this package.

_YOUNG_OBJECTS = 50_000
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


def _command(name: str) -> Command:
    return import_module(f"vyre.cli.{name}")


def _parser(names: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser("vyre", description="A compiler and runtime for Python kernels.")
    parser.add_argument("--version", action="version", version=f"vyre {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name in names:
        command = _command(name)
        command.configure(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    return parser


def _run(arguments: Sequence[str]) -> int:
    try:
        # A command does not wait for the others to load.
        parser = _parser([word for word in arguments[:1] if word in COMMANDS] or COMMANDS)
        options = parser.parse_args(arguments)
        if options.command is None:
            parser.error(f"choose a command from: {', '.join(COMMANDS)}")
        return _command(options.command).run(options)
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
