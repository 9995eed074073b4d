"""`--rules`: search files or a history for secrets, and print them as text, JSON or SARIF."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from vyre import __version__
from vyre.cli.scan import marks
from vyre.cli.scan.escaping import Escaper
from vyre.cli.scan.events import End, Event, Findings, Query, Tally, Want
from vyre.cli.scan.printer import Printer
from vyre.cli.scan.sources import Source
from vyre.errors import InputError
from vyre.scanner.files import unreadable
from vyre.secrets import Document, Finding, Rules, history

_PORTION = 1 << 20
_REDACTED = "REDACTED"


def leaves_out(rules: Rules, paths: Sequence[str]) -> list[bool]:
    """What the allowlists name, and the rule files, whose patterns may match themselves."""

    def is_rule_file(path: str) -> bool:
        with suppress(OSError):
            return any(
                os.path.basename(file) == os.path.basename(path) and os.path.samefile(file, path)
                for file in rules.files
            )
        return False

    allowed = rules.allows(paths)
    return [is_out or is_rule_file(path) for path, is_out in zip(paths, allowed, strict=True)]


class _File(Document):
    def __init__(self, source: Source, buffer: memoryview) -> None:
        super().__init__(self._read(source, buffer), source.name if source.path else "")
        self.source, self.size = source, 0

    def _read(self, reader: Any, buffer: memoryview) -> Iterator[Any]:
        try:
            while count := reader.readinto(buffer):
                self.size += count
                yield buffer[:count]
        except OSError as error:
            self.source.error = unreadable(self.source.name, error)
        finally:
            reader.close()

    def hidden(self, rules: Rules) -> InputError | None:
        """ASCII that was appended to UTF-16 may decode as other characters, and hide a secret."""
        if not (undecoded := self.source.undecoded()):
            return None
        document = Document(self._read(undecoded, memoryview(bytearray(_PORTION))), self.path)
        if any(finding.secret for _, found in rules.search([document]) for finding in found):
            return marks.not_text(self.source.name, "its undecoded bytes hold a secret")
        return None


def _events(source: Source, findings: list[Finding], size: int, query: Query) -> Iterator[Any]:
    if findings and query.want is Want.MATCHES:
        # A secret that is not to be shown does not leave the process that found it.
        shown = findings if query.reveals else [replace(f, secret=_REDACTED) for f in findings]
        yield source, Findings(shown)
    source.has_matched |= bool(findings)
    yield source, Tally(len(findings), size)


def in_files(
    rules: Rules, sources: Iterable[Source], query: Query
) -> Generator[tuple[Source, Event], None, None]:
    def ended(file: _File) -> tuple[Source, End]:
        hidden = file.hidden(rules)
        return file.source, End(file.source.error or hidden, file.source.is_binary)

    buffer, latest = memoryview(bytearray(_PORTION)), None
    for file, findings in rules.search(_File(source, buffer) for source in sources):
        assert isinstance(file, _File)
        if latest and latest is not file:
            yield ended(latest)
        size, file.size, latest = file.size, 0, file
        yield from _events(file.source, findings, size, query)
    if latest:
        yield ended(latest)


def in_histories(
    rules: Rules, paths: Iterable[str | None], query: Query
) -> Generator[tuple[Source, Event], None, None]:
    def documents(source: Source) -> Iterator[Document]:
        own = {os.path.relpath(file, source.name) for file in rules.files}
        try:
            yield from (each for each in history(source.name) if each.path not in own)
        except InputError as error:
            source.error = error

    for path in paths:
        source = Source(path or ".", None)
        for _, findings in rules.search(documents(source)):
            yield from _events(source, findings, 0, query)
            if not source.is_wanted:
                break
        yield source, End(source.error)


def _json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


class Report:
    def __init__(self, rules: Rules, options: argparse.Namespace, printer: Printer) -> None:
        self._rules, self._options, self._printer = rules, options, printer
        self._descriptions, self._escape = rules.descriptions, Escaper(is_json=False)
        self._errors: list[InputError] = []
        self._separator = b"\n"
        if options.sarif:  # Results are written as they come, between a fixed head and tail.
            printer.write(self._sarif().partition(b'"results":[')[0] + b'"results":[')

    def add(self, findings: Findings) -> None:
        options = self._options
        form = self._result if options.sarif else self._record if options.json else self._line
        self._printer.write(b"".join(map(form, findings.findings)))

    def failed(self, error: InputError) -> None:
        self._errors += [error] if len(self._errors) < 1000 else []

    def finish(self) -> None:
        if self._options.sarif:
            self._printer.write(b"\n" + self._sarif().partition(b'"results":[')[2] + b"\n")

    def _line(self, finding: Finding) -> bytes:
        commit = f"{finding.commit}:" if finding.commit else ""
        rest = f"{finding.line}:{finding.column}:{finding.rule}:{finding.secret}"
        path = self._printer.path(finding.path or "(standard input)")
        shown = self._escape(rest.encode(errors="surrogateescape"))
        return commit.encode() + path + (b"" if self._options.null else b":") + shown + b"\n"

    def _extras(self, finding: Finding) -> dict[str, Any]:
        extras = {"commit": finding.commit, "encodings": finding.encodings}
        return {name: value for name, value in extras.items() if value}

    def _record(self, finding: Finding) -> bytes:
        record = {"rule": finding.rule, "path": finding.path or "(standard input)"}
        place = {"line": finding.line, "column": finding.column}
        secret = {"secret": finding.secret} if self._options.reveal else {}
        return _json(record | place | self._extras(finding) | secret) + b"\n"

    def _result(self, finding: Finding) -> bytes:
        path = PurePath(finding.path or "-")
        uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
        region = {"startLine": finding.line, "startColumn": finding.character}
        snippet = {"snippet": {"text": finding.secret}}
        place = {"artifactLocation": {"uri": uri}, "region": region | snippet}
        result = {
            "ruleId": finding.rule,
            "level": "error",
            "message": {"text": self._descriptions[finding.rule] or finding.rule},
            "locations": [{"physicalLocation": place}],
            "properties": self._extras(finding),
        }
        separator, self._separator = self._separator, b",\n"
        return separator + _json(result)

    def _sarif(self) -> bytes:
        tags = self._rules.tags
        rules = [
            {
                "id": name,
                "shortDescription": {"text": description or name},
                "properties": {"tags": list(dict.fromkeys(tags[name]))},
            }
            for name, description in self._descriptions.items()
        ]
        notes = [{"level": "error", "message": {"text": error.message}} for error in self._errors]
        run = {
            "tool": {"driver": {"name": "vyre", "version": __version__, "rules": rules}},
            "columnKind": "unicodeCodePoints",
            "results": [],
            "invocations": [
                {"executionSuccessful": not notes, "toolExecutionNotifications": notes}
            ],
        }
        return _json({"version": "2.1.0", "runs": [run]})
