"""Finds the keys of `expected` that no grader's `field` names."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from goldgate.graders.fields import parsed
from goldgate.graders.step import BoundGrader


def unread_keys(expected: Any, readers: list[BoundGrader]) -> list[str]:
    """Returns them as dotted paths. A reader with no `field` reads every key."""
    fields = []
    for step in readers:
        field = step.grader.answer_field()
        if not isinstance(field, str) or field.startswith(("*", "@")):
            return []
        fields.append(field)
    if "root_cause" in fields:  # an imported incident keeps its fix for people to read
        fields.append("fix")
    return list(_unread(parsed(expected), tuple(fields), ""))


def _unread(value: Any, fields: tuple[str, ...], prefix: str) -> Iterator[str]:
    for key in value if isinstance(value, dict) else ():
        path = f"{prefix}{key}"
        if _is_named(path, fields):
            continue
        if any(field.startswith(f"{path}.") for field in fields):
            yield from _unread(value[key], fields, f"{path}.")
        else:
            yield path


@lru_cache(1024)  # cases are many, and their shapes few
def _is_named(path: str, fields: tuple[str, ...]) -> bool:
    """Whether a field is that path, or a JMESPath expression that starts from it."""
    expressions = (field for field in fields if not re.fullmatch(r"[\w .-]+", field))
    mention = re.compile(rf"(?<![\w.]){re.escape(path)}(?!\w)")
    return path in fields or any(map(mention.search, expressions))
