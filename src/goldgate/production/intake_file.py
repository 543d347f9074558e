"""Streams a file of production records. A bad line is handed on as its error."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from goldgate.core.limits import FILE_SIZE, RECORD_SIZE
from goldgate.files.json_lines import line_content, parse_json_lines, parse_or_error
from goldgate.files.text import LineBatch, batch_lines, decode_stream, open_bytes
from goldgate.records.errors import BadInput

Entry = tuple[str, Any]  # a place, and a JSON value, OTLP protobuf as bytes, or a BadInput

_LISTS = ("traces", "reviews", "decisions", "incidents")
_BATCH_CHARACTERS = 2**12  # few, so that little is lost where a gzipped file is cut off


def read_entries(path: Path) -> Iterator[tuple[Entry, int]]:
    """Each entry with about its size, so that a batch can be kept small."""
    started = False
    try:
        with open_bytes(path) as stream:
            head = stream.peek(512)[:512]
            entries = _protobuf(stream) if _is_protobuf(head) else _json(stream)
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


def _json(stream: Any) -> Iterator[tuple[Entry, int]]:
    with decode_stream(stream, lenient=True) as text:
        batches = batch_lines(text, _BATCH_CHARACTERS)
        held: list[LineBatch] = []
        if (documents := _read_documents(_contents(batches, held))) is not None:
            for number, value, size in documents:
                yield from _entries(number, value, size)
            return
        for numbers, values, size in parse_json_lines(chain(held, batches)):
            each = size // len(values)
            for number, value in zip(numbers, values, strict=True):
                if type(value) is dict and "id" in value:  # most lines
                    yield (f"line {number}", value), each
                else:
                    yield from _entries(number, value, each)


def _contents(batches: Iterator[LineBatch], held: list[LineBatch]) -> Iterator[str | BadInput]:
    """Yield what each line says. The batches go to `held`, in case they are JSON Lines."""
    for batch in batches:
        held.append(batch)
        lines = batch[1]
        yield from [lines] if isinstance(lines, BadInput) else map(line_content, lines)


def _read_documents(lines: Iterator[str | BadInput]) -> Iterable[tuple[int, Any, int]] | None:
    """Return the line, value and size of each document that spans lines, or None for JSON Lines."""
    first, opening = next(((n, line) for n, line in enumerate(lines, 1) if line), (0, ""))
    if isinstance(opening, BadInput) or not opening.lstrip().startswith(("[", "{", "/")):
        return None
    if not isinstance(parse_or_error(opening, first), BadInput):
        return None
    # Unless a bracket stands alone on it, the first line may be a broken one of JSON Lines.
    is_laid_out = opening.strip() in ("[", "{", "[{")
    parts, room = [opening], FILE_SIZE.value - len(opening)
    for line in lines:
        if isinstance(line, BadInput):
            return None
        parts.append(line)
        room -= len(line) + 1
        if room < 0 and is_laid_out:
            error = FILE_SIZE.exceeded("the JSON document")
            error.remedy += " JSON Lines has no limit."
            raise error
        if room < 0:
            return None
    text = "\n".join(parts).rstrip("\n")
    if not isinstance(value := parse_or_error(text, first), BadInput):
        return [(first, value, len(text))]
    return _joined_documents(text, first) if is_laid_out else None


def _joined_documents(text: str, line: int) -> Iterator[tuple[int, Any, int]]:
    """Yield documents that follow one another, as jq prints them.

    They are told apart by their layout, so that a broken one does not take the later ones along.
    """
    for part in re.split(r"(?<=\n\})(?=\s*\n\{)", text):
        body = part.lstrip()
        line += part.count("\n") - body.count("\n")
        yield line, parse_or_error(body, line), len(body)
        line += body.count("\n")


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
