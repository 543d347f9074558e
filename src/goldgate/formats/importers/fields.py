"""Reads single values of other tools' data."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from goldgate.core.shapes import convert
from goldgate.core.text import preview
from goldgate.core.values import UntypedText
from goldgate.files.spellings import is_blank, split_tags
from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings


def read_tags(value: Any) -> tuple[str, ...]:
    try:
        return () if value is None else convert(split_tags(value), tuple[str, ...])
    except BadInput as error:
        raise error.under("tags") from None


def read_id(value: Any, key: str) -> str:
    """Return an id as text. A spreadsheet's 7.0 is 7."""
    if is_blank(value):
        raise BadInput(f"'{key}' is missing or empty", remedy=f"Give it a unique '{key}'.")
    if isinstance(value, dict | list | bool):
        raise BadInput(f"{preview(value)} is no id", remedy="Write text or a number.", path=(key,))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def check_new_id(case_id: str, taken: Collection[str]) -> None:
    if case_id in taken:
        raise BadInput(f"the id '{case_id}' is used twice", remedy="Give each its own id.")


def make_free_tools(names: Iterable[str]) -> dict[str, ToolSettings] | None:
    """Return a case's `tools` for calls that the source expects by name alone."""
    return {name: ToolSettings(free=True) for name in names} or None


def other_fields(record: dict[str, Any], used: Collection[str]) -> dict[str, Any]:
    """Return what has no place of its own in a case or trace, to be kept as its metadata."""
    return {key: value for key, value in record.items() if key not in used and value is not None}


def retype(value: Any, read: Callable[[UntypedText], Any]) -> Any:
    """Return a copy in which untyped text, such as 1.10, is what the other tool takes it for."""
    if isinstance(value, dict):
        return {key: retype(item, read) for key, item in value.items()}
    if isinstance(value, list):
        return [retype(item, read) for item in value]
    return read(value) if isinstance(value, UntypedText) else value
