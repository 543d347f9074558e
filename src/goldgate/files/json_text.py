"""Parses JSON as people write it: with comments and trailing commas, but no key given twice."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec

from goldgate.core.limits import NESTING
from goldgate.core.text import shorten
from goldgate.core.values import NotJson, to_json, valid_text
from goldgate.files.text import MergeConflict, duplicate_key, line_at, refuse_merge_conflict
from goldgate.records.errors import BadInput, KeyPath

# Neither a string nor a comment needs its end to match, which keeps broken input linear.
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_COMMENT = rf"{_STRING}|//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
_LAST_COMMA = rf"{_STRING}|,(?=\s*[\]}}])"
_TOKEN = rf'{_STRING}|[\[\]{{}},:]|[^\s\[\]{{}},:"]+'

decode_json = msgspec.json.Decoder().decode
DECODE_ERRORS = (ValueError, msgspec.DecodeError, RecursionError)


class InvalidJson(BadInput):
    """The text breaks JSON's syntax."""


class TruncatedJson(InvalidJson):
    """The text ends before its value does."""


class ExtraJson(InvalidJson):
    """More text follows the value."""


class NonFiniteJson(BadInput):
    """The text holds NaN or Infinity, which Python writes and JSON lacks."""


class _Refused(Exception):
    """Python's parser accepts this, and we do not. Holds the number at fault, if it is one."""


def parse_json(text: str, first_line: int = 1) -> Any:
    """Return the value, or raise `BadInput` with a line and no file."""
    try:
        return _parse_strict(text, first_line)
    except json.JSONDecodeError:
        refuse_merge_conflict(text, first_line)
    try:
        return _parse_strict(as_strict_json(text), first_line)
    except json.JSONDecodeError as error:
        raise _syntax_error(error, first_line) from None


def is_too_deep(text: str, value: Any, limit: int) -> bool:
    """Return whether the value that this text holds is nested past the limit."""
    if text.count("[") + text.count("{") <= limit:
        return False
    level = [value] if type(value) in (dict, list) else []
    for _ in range(limit):
        level = [
            item
            for holder in level
            for item in (holder.values() if type(holder) is dict else holder)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return False
    return True


def json_line(text: str, path: KeyPath) -> int:
    """Return the line of the value at `path`, or of the nearest one that holds it."""
    text = as_strict_json(text)
    offset = depth = 0
    for here, token, _ in _walk_tokens(text):
        if depth and tuple(here[: depth - 1]) != path[: depth - 1]:
            break  # past the last value that matched
        if len(here) == depth and tuple(here) == path[:depth]:
            offset, depth = token.start(), depth + 1
    return line_at(text, offset)


def as_strict_json(text: str) -> str:
    """Return the text with comments and trailing commas as spaces, so that no position moves."""

    def blank(found: re.Match[str]) -> str:
        part = found[0]
        unclosed = part.startswith("/*") and not part.endswith("*/")
        return part if part[0] == '"' or unclosed else re.sub(r"[^\n]", " ", part)

    return re.sub(_LAST_COMMA, blank, re.sub(_COMMENT, blank, text))


def _walk_tokens(text: str) -> Iterator[tuple[list[Any], re.Match[str], bool]]:
    """Yield each key and each value's first token, with its path and whether it is a key."""
    path: list[Any] = []
    before = ""
    for token in re.finditer(_TOKEN, text):
        word = token[0]
        in_list = bool(path) and type(path[-1]) is int
        if word in ("]", "}"):
            del path[-1:]
        elif word == "," and in_list:
            path[-1] += 1
        elif word not in (",", ":"):
            is_key = bool(path) and not in_list and before != ":"
            if is_key:
                try:
                    path[-1] = str(json.loads(word))
                except ValueError:
                    return
            yield path, token, is_key
            if word in ("[", "{"):
                path.append(0 if word == "[" else "")
        before = word


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise _Refused
    return mapping


def _float(word: str) -> float:
    if not math.isfinite(number := float(word)):
        raise _Refused(word)
    return number


def _int(word: str) -> int:
    if len(word) > 1000:
        raise _Refused(word)
    return int(word)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_mapping, parse_constant=_float, parse_float=_float, parse_int=_int
)


def _parse_strict(text: str, first_line: int) -> Any:
    try:
        value = _DECODER.decode(text)
        may_hold_surrogates = "\\ud" in text or "\\uD" in text or valid_text(text) != text
        if may_hold_surrogates or is_too_deep(text, value, NESTING.value):
            return to_json(value)  # replaces lone surrogates, and holds the nesting limit
        return value
    except _Refused as refused:
        _raise_at_fault(as_strict_json(text), first_line, refused.args)
    except (NotJson, RecursionError):
        _raise_at_fault(as_strict_json(text), first_line, ())


def _syntax_error(error: json.JSONDecodeError, first_line: int) -> BadInput:
    line, rest = first_line - 1 + error.lineno, error.doc[error.pos :].strip()
    if rest.startswith(("=======", ">>>>>>>")):
        return MergeConflict(line)
    problem = error.msg.removesuffix(" at").removesuffix(" starting")
    cause = f"this is not valid JSON: {problem[0].lower()}{problem[1:]}"
    place = f"line {line}, column {error.colno}"
    if problem == "Extra data":
        remedy = "Keep to one value. A file with one value on each line must be named *.jsonl."
        return ExtraJson(cause, remedy=remedy, place=place)
    ends_in_a_word = error.pos > 0 and re.fullmatch(r"[\w.+\\-]+", rest)
    if not rest or ends_in_a_word or problem.startswith("Unterminated"):
        remedy = "The value ends too soon. Close its quotes and brackets."
        return TruncatedJson(cause, remedy=remedy, place=place)
    return InvalidJson(cause, remedy=_syntax_remedy(rest, problem), place=place)


def _syntax_remedy(rest: str, problem: str) -> str:
    if rest.startswith("```"):
        return "Remove the ``` lines around the JSON."
    if rest[0] in "'\u2018\u201c\u201d":
        return 'Put keys and text in straight double quotes (").'
    if rest.startswith(("True", "False", "None")):
        return "Write true, false and null in lower case."
    if "escape" in problem or "control" in problem:
        return r"Inside quotes, write a backslash as \\, a tab as \t and a line break as \n."
    return "Look for a missing comma, quote or bracket just before that place."


def _raise_at_fault(text: str, first_line: int, numbers: tuple[str, ...]) -> NoReturn:
    """Raise for the first duplicate key, refused number or level too many."""
    limit = NESTING.value
    seen: list[dict[str, int]] = []  # for each open bracket, the offsets of its keys

    def line(offset: int) -> int:
        return first_line - 1 + line_at(text, offset)

    for path, token, is_key in _walk_tokens(text):
        offset = token.start()
        del seen[len(path) :]
        if is_key and (first := seen[-1].setdefault(path[-1], offset)) != offset:
            raise duplicate_key(path[-1], line(first), line(offset))
        if token[0] in numbers:
            is_constant = token[0] in ("NaN", "Infinity", "-Infinity")
            raise (NonFiniteJson if is_constant else BadInput)(
                f"{shorten(token[0], 30)} is not a number that JSON can hold",
                remedy="Write null for an unknown value, or put it in quotes.",
                place=f"line {line(offset)}",
            )
        if token[0] in ("[", "{"):
            seen.append({})
            if len(seen) > limit:
                raise NESTING.exceeded("the value", place=f"line {line(offset)}")
    raise BadInput(
        "the value is nested deeper than Python can follow",
        remedy="Flatten it.",
        place=f"line {first_line}",
    )
