"""Streams JSON Lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.limits import NESTING
from goldgate.files.json_text import DECODE_ERRORS, decode, nothing_dropped, parse_json, too_deep
from goldgate.files.text import read_line_batches, require_utf8
from goldgate.records.errors import BadInput

LINES_EXTENSIONS = (".jsonl", ".ndjson")


class Row(msgspec.Struct, gc=False):
    """One record of a file, and where it starts: "line 7" or "row 7"."""

    place: str
    data: Any


def read_json_lines(path: Path) -> Iterator[Row]:
    """Blank lines and comment lines are skipped."""
    for numbers, values in read_json_batches(path):
        for number, value in zip(numbers, values, strict=True):
            yield Row(f"line {number}", value)


def read_json_batches(path: Path) -> Iterator[tuple[Sequence[int], list[Any]]]:
    """Line numbers and values, many at a time, so that clean files need no Python loop."""
    limit = NESTING.value
    for first, lines in read_line_batches(path):
        if (values := _decode_clean(lines, limit)) is not None:
            yield range(first, first + len(lines)), values
            continue
        for number, line in enumerate(lines, first):
            line = line.removeprefix("\ufeff")  # left by joining files
            if line.strip() and not line.lstrip().startswith(("//", "#")):
                yield [number], [_parse_line(line, number, path)]


def _decode_clean(lines: list[str], limit: int) -> list[Any] | None:
    try:
        values = list(map(decode, lines))
        if not nothing_dropped("".join(lines), values):
            return None
    except DECODE_ERRORS:
        return None
    could_be_deep = max(map(len, lines)) > 2 * limit
    if could_be_deep and any(too_deep(*pair, limit) for pair in zip(lines, values, strict=True)):
        return None
    return values


def _parse_line(line: str, number: int, path: Path) -> Any:
    require_utf8(line, path, number)
    try:
        return parse_json(line, number)
    except BadInput as error:
        error.file = str(path)
        if line.strip() in ("[", "{"):
            error.remedy = "JSON Lines has one whole value on each line. This looks like .json."
        raise
