"""Streams a file of production records. A bad line is handed on as its error."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from goldgate.core.limits import FILE_SIZE, NESTING, RECORD_SIZE
from goldgate.files.json_text import DECODE_ERRORS, decode, nothing_dropped, parse_json
from goldgate.files.text import open_bytes, require_utf8
from goldgate.records.errors import BadInput

Entry = tuple[str, Any]  # a place, and a JSON value, OTLP protobuf as bytes, or a BadInput
Line = tuple[int, str | BadInput]

_LISTS = ("traces", "reviews", "decisions", "incidents")
_COMMENT = ("//", "#")


def read_entries(path: Path) -> Iterator[tuple[Entry, int]]:
    """Each entry with about its size, so that a batch can be kept small."""
    started = False
    try:
        with open_bytes(path) as stream:
            head = stream.peek(512)[:512]
            entries = _protobuf(stream) if _is_protobuf(head) else _json(stream, head, path)
            for entry in entries:
                started = True
                yield entry
    except BadInput as error:
        if not started:
            error.file = str(path)
            raise
        yield ("the end", error), 0


def _is_protobuf(head: bytes) -> bool:
    """Its first byte is that of a line break, so look for bytes that text never has."""
    is_text = head[:2] == b"\n\0" or re.match(rb'\s*[\[{]\s*["{]', head)
    return head[:1] == b"\n" and not is_text and bool(re.search(rb"[\1-\x08\x0e-\x1f]", head))


def _protobuf(stream: Any) -> Iterator[tuple[Entry, int]]:
    body = stream.read(RECORD_SIZE.value + 1)
    if len(body) > RECORD_SIZE.value:
        raise RECORD_SIZE.exceeded("the OTLP message")
    yield ("the OTLP message", body), len(body)


def _json(stream: Any, head: bytes, path: Path) -> Iterator[tuple[Entry, int]]:
    encoding = json.detect_encoding(head)
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    lines = _lines(io.TextIOWrapper(stream, encoding, errors))
    number, first = line = next(lines, (0, ""))
    if not number:
        return
    if isinstance(first, str) and first.lstrip()[:1] in "[{/" and _is_bad(first, number, path):
        held = _take_document(line, lines)
        if (documents := _documents(held, path)) is not None:
            for number, text in documents:
                yield from _entries(number, _parse(text, number, path), len(text))
            return
        lines = chain(held, lines)
    else:
        lines = chain([line], lines)
    shallow = 2 * NESTING.value
    for number, given in lines:
        if isinstance(given, BadInput):
            yield (f"line {number}", given), 0
            continue
        try:  # most lines are short and clean
            value = decode(given)
            clean = len(given) < shallow and nothing_dropped(given, value)
        except DECODE_ERRORS:
            clean = False
        if clean and type(value) is dict and "id" in value:
            yield (f"line {number}", value), len(given)
        else:
            yield from _entries(number, value if clean else _parse(given, number, path), len(given))


def _lines(text: TextIO) -> Iterator[Line]:
    """Those that say something. One that is too long is passed over without being held."""
    limit, number = RECORD_SIZE.value, 0
    while line := text.readline(limit + 1):
        number += 1
        if len(line) * 4 > limit and len(line.rstrip("\n").encode(errors="replace")) > limit:
            while line and not line.endswith("\n"):
                line = text.readline(2**20)
            yield number, RECORD_SIZE.exceeded("the line")
            continue
        line = line.lstrip("\ufeff\x1e").rstrip("\n\x1a")  # left by joining files, and by DOS
        if (start := line.lstrip()) and not start.startswith(_COMMENT):
            yield number, line


def _is_bad(text: str, number: int, path: Path) -> bool:
    return isinstance(_parse(text, number, path), BadInput)


def _take_document(first: Line, lines: Iterator[Line]) -> list[Line]:
    """As many lines as one document may have, and one more if there are more."""
    held, room = [], FILE_SIZE.value
    for line in chain([first], lines):
        held.append(line)
        room -= len(str(line[1]))
        if room < 0:
            break
    return held


def _documents(held: list[Line], path: Path) -> list[tuple[int, str]] | None:
    """The values that span these lines, or None for JSON Lines whose first line is broken."""
    first, opening = held[0]
    laid_out = str(opening).strip() in ("[", "{", "[{")
    parts, previous = [], first
    for number, line in held:
        if isinstance(line, BadInput):
            return None
        parts.append("\n" * (number - previous) + line)
        previous = number
    text = "".join(parts)
    if len(text) > FILE_SIZE.value:
        if not laid_out:
            return None
        error = FILE_SIZE.exceeded("the JSON document")
        error.remedy += " JSON Lines has no limit."
        raise error
    if not _is_bad(text, first, path):
        return [(first, text)]
    if not laid_out:
        return None
    documents = []
    for part in re.split(r"(?<=\n\})(?=\s*\n\{)", text):  # one after another, as jq prints them
        body = part.lstrip()
        documents.append((first + part.count("\n") - body.count("\n"), body))
        first += part.count("\n")
    return documents


def _parse(text: str, number: int, path: Path) -> Any:
    try:
        require_utf8(text, path, number)
        return parse_json(text, number)
    except BadInput as error:
        if error.remedy.startswith("Keep to one value"):
            error.remedy = "Write one JSON object on each line."
        return error


def _entries(number: int, value: Any, size: int) -> Iterator[tuple[Entry, int]]:
    if isinstance(value, BadInput):
        yield (value.place or f"line {number}", value), 0
        return
    if type(value) is dict and value and all(_is_list(*item) for item in value.items()):
        value = [item for items in value.values() for item in items]
    if type(value) is not list:
        yield (f"line {number}", value), size
        return
    for position, item in enumerate(value, 1):
        yield (f"line {number}, item {position}", item), size // len(value)


def _is_list(key: str, value: Any) -> bool:
    return key in _LISTS and type(value) is list
