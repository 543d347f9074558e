"""What a YAML scalar means: the types of YAML 1.2, without ever changing what was written."""

import math
import re
from typing import Any

from goldgate.core.text import preview
from goldgate.core.values import UntypedText, encode
from goldgate.records.errors import BadInput

STANDARD_TAG = "tag:yaml.org,2002:"

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 300


def plain_value(text: str) -> Any:
    """An unquoted scalar is a number only if writing that number gives the same text."""
    if text in _WORDS:
        return _WORDS[text]
    found = _NUMBER.fullmatch(text)
    if not found or len(text) > _LONGEST_NUMBER:
        return text
    number = float(text) if found.lastindex else int(text)
    # Python writes 0.00001 as 1e-05, where JSON keeps the zeros.
    if repr(number) == text or (not found[3] and encode(number).decode() == text):
        return number
    return UntypedText(text)


def tagged_value(tag: str, text: str) -> Any:
    kind = tag.removeprefix(STANDARD_TAG)
    if kind in ("str", "!"):
        return text
    if kind not in ("int", "float", "bool", "null"):
        raise unknown_tag(tag)
    try:
        if kind == "int" and len(text) <= _LONGEST_NUMBER:
            return int(text, 0 if text.startswith(("0x", "0o")) else 10)
        if kind == "float" and math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    if text in _WORDS and kind == ("null" if _WORDS[text] is None else "bool"):
        return _WORDS[text]
    raise BadInput(
        f"{preview(text)} is not a !!{kind} that JSON can hold",
        remedy="Correct the value, or remove the tag.",
    )


def unknown_tag(tag: str) -> BadInput:
    return BadInput(
        f"the tag {tag.replace(STANDARD_TAG, '!!')} is not supported",
        remedy="Remove it. If the ! is part of the text, put the text in quotes.",
    )
