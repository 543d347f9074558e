"""A run's audit logs as one JSON Lines file, in which each line is chained to the one before."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from goldgate.core.text import pluralize
from goldgate.core.values import encode
from goldgate.files.versioned import FileFormat
from goldgate.records.trace import AuditEntry

VERSION = 1
_FORMAT = FileFormat("audit log", VERSION, "Export it again.", key="goldgate_audit")
_LINK = re.compile(rb',"link":"([0-9a-f]{64})"\}')
_LINK_LENGTH = len(',"link":""}') + 64


class TrialLog(NamedTuple):
    case: str
    repeat: int
    fixture: str | None
    entries: list[AuditEntry]


class Verified(NamedTuple):
    entries: int
    head: str | None
    flaw: str | None


def _link(previous: str, body: bytes) -> str:
    return sha256(previous.encode() + body).hexdigest()


def exported(run: str, suite: str, logs: Iterable[TrialLog]) -> Iterator[tuple[bytes, str]]:
    """Yield each line with its link. The last link is the head."""

    def records() -> Iterator[dict[str, Any]]:
        yield {"goldgate_audit": VERSION, "run": run, "suite": suite}
        entries = 0
        for log in logs:
            trial = {"case": log.case, "repeat": log.repeat}
            trial |= {"fixture": log.fixture} if log.fixture else {}
            for position, entry in enumerate(log.entries):
                yield trial | {"position": position} | msgspec.structs.asdict(entry)
            entries += len(log.entries)
        yield {"end": True, "entries": entries}

    link = ""
    for record in records():
        body = encode(record)
        link = _link(link, body)
        yield b'%s,"link":"%s"}\n' % (body[:-1], link.encode()), link


class _Line(msgspec.Struct):
    goldgate_audit: int | None = None
    end: bool = False
    entries: int | None = None


def verify(lines: Iterable[bytes]) -> Verified:
    """Check the chain, and return its head or its first flaw.

    Links cover a line's very bytes, so no edit hides behind a second spelling of the JSON.
    """
    link, number, last = "", 0, _Line()
    for number, line in enumerate(lines, 1):
        line = line.rstrip(b"\r\n")
        found = _LINK.fullmatch(line[-_LINK_LENGTH:])
        link = _link(link, line[:-_LINK_LENGTH] + b"}")
        if last.end:
            return _flawed(number, "comes after the end of the log")
        try:
            last = msgspec.json.decode(line, type=_Line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            found = None
        if not found:
            return _flawed(number, "is cut off, or is no line of an audit log")
        if found[1].decode() != link:
            return _flawed(number, "was edited or moved, or a line before it was removed")
        if number == 1:
            _FORMAT.check_version(last.goldgate_audit)
    if not last.end:
        return Verified(
            max(number - 1, 0), None, f"it is cut off after {pluralize(number, 'line')}"
        )
    if last.entries != number - 2:
        return _flawed(number, f"counts {last.entries} entries, but the log has {number - 2}")
    return Verified(number - 2, link, None)


def _flawed(number: int, what: str) -> Verified:
    return Verified(max(number - 2, 0), None, f"line {number:,} {what}")
