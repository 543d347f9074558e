"""Reads a tracker's table: one incident a row, under the headers that trackers use."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from typing import Any

import msgspec

from goldgate.core.text import format_names, pluralize
from goldgate.files.data_file import mapping
from goldgate.files.json_lines import Row
from goldgate.files.spellings import fold_header, is_blank
from goldgate.files.tables.headers import SAMPLE_ROWS, find_header
from goldgate.files.tables.reading import DuplicateColumn
from goldgate.files.text import extension
from goldgate.formats.importers.fields import check_new_id, others, read_id
from goldgate.formats.importers.source import Source
from goldgate.records.errors import BadInput, suggest

# Likeliest first.
_USUAL_NAMES = {
    "id": "incident id, issue key, number, incident number, key, id, ticket id, issue id, sys id",
    "title": "title, summary, short description, incident title, subject, alert",
    "description": "description, details, incident description",
    "service": "service, service name, business service, affected service, affected services, "
    "impacted service, component/s, component, cmdb ci, configuration item",
    "created": "created, created at, created on, opened at, opened, sys created on, created date, "
    "created time, started at, timestamp",
    "resolved": "resolved, resolved at, resolved on, resolution date, resolved date, "
    "resolved time, closed at, closed",
    "cause": "root cause, u root cause, root cause category, probable cause, cause, rca, "
    "root cause analysis, cause notes",
    "fix": "resolution notes, resolution note, close notes, fix, fix notes, remediation, "
    "resolution",
}
_NAMES = {role: names.split(", ") for role, names in _USUAL_NAMES.items()}
_HEADERS = [name for names in _NAMES.values() for name in names]
_CLOCKS = ("%I:%M %p", "%I:%M:%S %p", "%H:%M", "%H:%M:%S")
_PLAIN_DAYS = ("%d/%b/%y", "%d/%b/%Y", "%d/%B/%Y", "%b/%d/%Y", "%B/%d/%Y", "%Y/%m/%d")
_DAY_ORDERS = (("%d/%m/%Y", "%d/%m/%y"), ("%m/%d/%Y", "%m/%d/%y"))


class Ticket(msgspec.Struct, kw_only=True):
    """An incident as a tracker or a journal has it, before the answer is kept from the agent."""

    id: str
    context: dict[str, str | None]  # service, alert and timestamp
    logs: list[str]
    cause: str | None
    fix: str | None
    seconds: float | None = None
    metadata: dict[str, Any] = {}


def usual_columns(headers: list[str]) -> dict[str, str]:
    """The header for each role. Jira writes a team's own as `Custom field (Root cause)`."""
    plain = {
        fold_header(re.sub(r"(?i)^custom field \((.*)\)$", r"\1", str(h))): h
        for h in reversed(headers)
    }
    found = {
        role: [plain[n] for n in map(fold_header, ns) if n in plain] for role, ns in _NAMES.items()
    }
    return {role: names[0] for role, names in found.items() if names}


def named_column(name: str, headers: list[str]) -> str:
    for header in sorted(headers, key=lambda header: header != name):
        if fold_header(header) == fold_header(name):
            return header
    raise BadInput(f"no column or field is named '{name}'", remedy=suggest(name, headers))


def table_rows(source: Source) -> list[Row]:
    """Jira repeats a header for each label or comment, which no other table may do."""
    try:
        return [Row("", row) for row in source.items("incidents")]
    except DuplicateColumn:
        if extension(source.path) not in (".csv", ".tsv"):
            raise
    from goldgate.files.tables.delimited import read_delimited

    lines = list(read_delimited(source.path, _HEADERS))
    start = find_header(lines[:SAMPLE_ROWS], _HEADERS)
    names = [str(name) for name in lines[start].values]
    headers = [
        f"{n} {names[:i].count(n) + 1}" if n in names[:i] else n for i, n in enumerate(names)
    ]
    rows = []
    for number, cells in lines[start + 1 :]:
        if any(cells[len(headers) :]):
            raise BadInput(
                f"the row has more cells than the header's {len(headers)}",
                remedy="Put quotes around a cell that holds the delimiter.",
                file=source.path,
                place=f"line {number}",
            )
        rows.append(Row(f"line {number}", dict(zip(headers, cells, strict=False))))
    return rows


def headers_of(rows: list[Row]) -> list[str]:
    return list(
        dict.fromkeys(key for row in rows if isinstance(row.data, dict) for key in row.data)
    )


def read_tickets(source: Source, named: dict[str, str], notes: list[str]) -> list[Ticket]:
    rows = table_rows(source)
    headers = headers_of(rows)
    with source.blame():
        columns = usual_columns(headers)
        columns |= {role: named_column(name, headers) for role, name in named.items() if name}
        columns = {role: name for role, name in columns.items() if named.get(role) != ""}
        _check_columns(columns, headers)
    notes.append(f"Columns: {', '.join(f'{n!r} as the {role}' for role, n in columns.items())}.")
    tickets: dict[str, Ticket] = {}
    spans = []
    for index, row in enumerate(rows):
        with source.blame(index):
            try:
                record = mapping(row.data, "an incident")
                case_id = read_id(record.get(columns["id"]), columns["id"])
                check_new_id(case_id, tickets)
            except BadInput as error:
                if row.place:
                    error.file, error.place = str(source.path), row.place
                raise
        cell = {role: _text(record.get(name)) for role, name in columns.items()}
        context = {"service": "service", "alert": "title", "timestamp": "created"}
        tickets[case_id] = Ticket(
            id=case_id,
            context={key: cell[role] for key, role in context.items() if role in cell},
            logs=(cell.get("description") or "").splitlines(),
            cause=cell.get("cause"),
            fix=cell.get("fix"),
            metadata=others(record, [name for role, name in columns.items() if role != "resolved"]),
        )
        if (created := cell.get("created")) and (resolved := cell.get("resolved")):
            spans.append((tickets[case_id], created, resolved))
    _add_durations(spans, notes)
    return list(tickets.values())


def _check_columns(columns: dict[str, str], headers: list[str]) -> None:
    for roles, what, remedy in (
        ({"id"}, "the ids", "Name it with --group-by."),
        ({"title", "description"}, "a title or description", "Name it with --question-column."),
        ({"cause"}, "the root cause", "Export that field too, or name it with --reference-column."),
    ):
        if not roles & columns.keys():
            raise BadInput(
                f"no column holds {what}: the columns are "
                f"{format_names(list(map(str, headers)), 12)}",
                remedy=f"{remedy} Give --format tracker too.",
            )


def _text(value: Any) -> str | None:
    if isinstance(value, dict):  # how trackers' APIs refer to a service or a choice
        value = next(
            (value[k] for k in ("display_value", "name", "summary", "value") if k in value), None
        )
    if isinstance(value, list):
        value = "\n".join(filter(None, map(_text, value)))
    return None if is_blank(value) else str(value).strip()


def _add_durations(spans: list[tuple[Ticket, str, str]], notes: list[str]) -> None:
    """01/02/2026 is read day first or month first, whichever fits more of the file."""
    readings = [[_seconds(start, end, days) for _, start, end in spans] for days in _DAY_ORDERS]
    fewest = min(reading.count(None) for reading in readings)
    best = [reading for reading in readings if reading.count(None) == fewest]
    for (ticket, _, _), *options in zip(spans, *best, strict=True):
        ticket.seconds = options[0] if len(set(options)) == 1 else None
    if unknown := [ticket.id for ticket, _, _ in spans if ticket.seconds is None]:
        notes.append(
            f"No `human_seconds` for {pluralize(len(unknown), 'incident')} "
            f"({format_names(unknown)}): the times are unreadable, ambiguous or out of order. "
            "Write them as 2026-01-17 02:17."
        )


def _seconds(start: str, end: str, days: tuple[str, ...]) -> float | None:
    created, resolved = _time(start, days), _time(end, days)
    return (
        (resolved - created).total_seconds()
        if created and resolved and created <= resolved
        else None
    )


def _time(text: str, days: tuple[str, ...]) -> datetime | None:
    if re.fullmatch(r"\d{10}(\d{3})?", text):
        return datetime.fromtimestamp(int(text[:10]), UTC)
    if ":" not in text:  # a day alone says too little of how long it took
        return None
    with suppress(ValueError):
        time = datetime.fromisoformat(text.removesuffix(" UTC"))
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    if parts := re.fullmatch(r"(\w+)\W+(\w+)\W+(\d+)\W+(\d+:.*)", text):
        spelled = "{}/{}/{} {}".format(*parts.groups())
        for day, clock in product((*_PLAIN_DAYS, *days), _CLOCKS):
            with suppress(ValueError):
                return datetime.strptime(spelled, f"{day} {clock}").replace(tzinfo=UTC)
    return None
