"""Reads single values of other tools' data."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Any

from goldgate.core.shapes import convert
from goldgate.core.text import preview
from goldgate.core.values import UntypedText
from goldgate.files.spellings import tag_list
from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings

_YES = {"true", "yes", "y", "t", "1", "1.0", "pass", "passed", "correct", "right", "acceptable"}
_NO = {"false", "no", "n", "f", "0", "0.0", "fail", "failed", "incorrect", "wrong", "unacceptable"}
_UNKNOWN_TIME = {"", "-", "n/a", "#n/a", "na", "nan", "none", "null", "unknown"}
_UNIT_SECONDS = {
    spelling: seconds
    for seconds, spellings in (
        (0.001, "ms millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for spelling in spellings.split()
}
_AMOUNT = r"\d{1,15}(?:\.\d+)?"
_DURATION_PART = re.compile(rf"({_AMOUNT}) ?([a-z]+)\.?(?:,? and |,? )?")


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def read_verdict(value: Any, key: str) -> bool | None:
    """Yes or no in its usual spellings. Blank is unknown."""
    if is_blank(value):
        return None
    word = str(value).strip().lower().removesuffix(".")
    word = re.sub(r"^([01])[.,]0{1,2}$", r"\1", word)
    if word in _YES or word in _NO:
        return word in _YES
    raise BadInput(
        f"{preview(value)} is neither yes nor no",
        remedy="Write yes or no, true or false, pass or fail, or 1 or 0.",
        path=(key,),
    )


def read_seconds(value: Any, key: str, *, unit: float = 1) -> float | None:
    """A number of seconds (or of `unit`), "45 minutes", "1h 30m" or "1:30:00". Blank is unknown."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).lower().split())
    if text in _UNKNOWN_TIME:
        return None
    seconds = _spelled_seconds(text, unit)
    if seconds is None or not 0 <= seconds < math.inf:
        raise BadInput(
            f"{preview(value)} is not a length of time",
            remedy='Write a number such as 95 or 12.5, or text such as "45 minutes" or "1h 30m".',
            path=(key,),
        )
    return seconds


def _spelled_seconds(text: str, unit: float) -> float | None:
    if re.fullmatch(r"\d{1,3}( \d{3})+([.,]\d+)?|\d{1,3}(\.\d{3})+,\d+", text):
        text = text.replace(" " if " " in text else ".", "").replace(",", ".")
    elif re.fullmatch(r"\d+,(\d{1,2}|\d{4,})", text):  # a decimal comma; 1,234 could be either
        text = text.replace(",", ".")
    elif re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+", text):
        text = text.replace(",", "")
    try:
        return float(text) * unit
    except ValueError:
        pass
    if clock := re.fullmatch(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)", text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
    parts = _DURATION_PART.findall(text)
    if parts and not _DURATION_PART.sub("", text) and all(u in _UNIT_SECONDS for _, u in parts):
        return sum(float(amount) * _UNIT_SECONDS[name] for amount, name in parts)
    return None


def read_tags(value: Any) -> tuple[str, ...]:
    try:
        return () if value is None else convert(tag_list(value), tuple[str, ...])
    except BadInput as error:
        raise error.under("tags") from None


def read_id(value: Any, key: str) -> str:
    if is_blank(value):
        raise BadInput(f"'{key}' is missing or empty", remedy=f"Give it a unique '{key}'.")
    if isinstance(value, dict | list | bool):
        raise BadInput(f"{preview(value)} is no id", remedy="Write text or a number.", path=(key,))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def check_new_id(case_id: str, taken: Collection[str]) -> None:
    if case_id in taken:
        raise BadInput(f"the id '{case_id}' is used twice", remedy="Give each its own id.")


def mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadInput(
            f"expected {what}, found {preview(value)}",
            remedy="Write a mapping there, or remove it.",
        )
    return value


def free_tools(names: Iterable[str]) -> dict[str, ToolSettings] | None:
    """Returns a case's `tools` for calls that the source expects by name alone."""
    return {name: ToolSettings(free=True) for name in names} or None


def others(record: dict[str, Any], used: Collection[str]) -> dict[str, Any]:
    """What has no place of its own in a case or trace, to be kept as its metadata."""
    return {key: value for key, value in record.items() if key not in used and value is not None}


def retyped(value: Any, read: Callable[[UntypedText], Any]) -> Any:
    """A copy in which text with no type, such as 1.10, is what the other tool takes it for."""
    if isinstance(value, dict):
        return {key: retyped(item, read) for key, item in value.items()}
    if isinstance(value, list):
        return [retyped(item, read) for item in value]
    return read(value) if isinstance(value, UntypedText) else value
