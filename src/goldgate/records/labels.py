"""Answers as class labels, for precision, recall and grouping failures."""

from typing import Any

from goldgate.core.text import shorten
from goldgate.core.values import digest, encode_sorted, to_json, valid_text, whole_numbers

_WIDTH = 80


def label_of(value: Any) -> str:
    """Text as it is, anything else as compact JSON. A long label ends in a hash of the whole."""
    text = valid_text(str(value)) if isinstance(value, str) else canonical(value).decode()
    if len(text) <= _WIDTH:
        return text
    return f"{shorten(text, _WIDTH - 10)} #{digest(text.encode())[:8]}"


def canonical(value: Any) -> bytes:
    """JSON that is the same for equal values: keys are sorted, and 20.0 is 20."""
    if type(value) is not int and type(value) is not bool:  # to_json is slow for so little
        value = whole_numbers(to_json(value, lenient=True))
    return encode_sorted(value)
