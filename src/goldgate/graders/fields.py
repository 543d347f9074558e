"""Finds one part of an answer, and reads answers as text."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from goldgate.core.text import format_names, preview
from goldgate.core.values import UntypedText, as_text, json_in_text
from goldgate.records.errors import BadInput

MISSING: Any = object()


def parsed(value: Any) -> Any:
    """The mapping or list that text spells in JSON, bare or in a code fence; else the value."""
    if not isinstance(value, str):
        return value
    text = json_in_text(value)
    if not text.startswith(("{", "[")):
        return value
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return value


def pick(value: Any, field: str) -> Any:
    """The value's key `field`, else what it selects as a JMESPath, else MISSING."""
    value = parsed(value)
    if isinstance(value, dict) and field in value:
        return value[field]
    if re.fullmatch(r"[\w -]+(\.[\w -]+)*", field):
        # JMESPath cannot tell a null from an absent key.
        for key in field.split("."):
            if not isinstance(value, dict) or key not in value:
                return MISSING
            value = value[key]
        return value
    path = _compiled(field)
    try:
        found = None if path is None else path.search(value)
    except (ValueError, TypeError):  # a JMESPath function met the wrong type
        return MISSING
    return MISSING if found is None else found


def check_field(field: str) -> None:
    if not field or ("[" in field and _compiled(field) is None):
        raise BadInput(
            f"{preview(field)} is not a valid JMESPath",
            remedy="Write a key, or a path such as items[0].id.",
            path=("field",),
        )


@cache
def _compiled(field: str) -> Any:
    import jmespath

    try:
        return jmespath.compile(field)
    except ValueError:
        return None  # it may still be a key, such as "size (GB)"


def lacks(value: Any, field: str) -> str:
    """The end of a sentence about a value in which `pick` found nothing."""
    value = parsed(value)
    if isinstance(value, dict) and value:
        return f"has no field '{field}'; its keys are {format_names(list(value), 10)}"
    return f"has no field '{field}'; it is {preview(value)}"


def expected_part(expected: Any, field: str | None) -> Any:
    """The part of an expected value that `field` names, which must be there."""
    if field is None:
        return expected
    if (part := pick(expected, field)) is MISSING:
        remedy = f"Add '{field}' to it, or correct the grader's `field`."
        if isinstance(expected, dict) and UntypedText in map(type, expected.values()):
            remedy += " In a table, a blank cell is left out: to expect null, write null."
        raise BadInput(f"the expected value {lacks(expected, field)}", remedy=remedy)
    return part


def as_list(expected: Any) -> list[Any]:
    """One value or a list of them. A table's cell may spell the list in JSON."""
    if isinstance(expected, UntypedText):
        expected = parsed(expected)
    return expected if isinstance(expected, list) else [expected]


def expected_texts(expected: Any, noun: str) -> list[str]:
    """One text or several, none of them blank. `noun` is what the grader calls one."""
    values = as_list(expected)
    if not values:
        raise BadInput(f"there are no {noun}s", remedy="List at least one.")
    for value in values:
        if value is None or isinstance(value, dict | list):
            raise BadInput(
                f"{preview(value)} is not a {noun}",
                remedy="Give text or a list of texts, or set `field` to the key that has them.",
            )
        if not as_text(value).strip():
            raise BadInput(f"an empty {noun} matches every answer", remedy="Remove it.")
    return list(dict.fromkeys(map(as_text, values)))


def texts_in(value: Any, *, keys: bool = False) -> Iterator[str]:
    """Every value inside, at any depth, as text."""
    if isinstance(value, dict):
        if keys:
            yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from texts_in(item, keys=keys)
    elif value is not None:
        yield as_text(value)
