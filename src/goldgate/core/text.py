"""Users' values as short, harmless text."""

import re

from goldgate.core.secrets import redact
from goldgate.core.values import encode, to_json

# Controls, bidirectional overrides, invisible characters and lone surrogates.
_UNSAFE = (
    "[\x00-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff"
    "\ud800-\udfff\ufffe\uffff\U000e0000-\U000e007f]"
)


def printable(text: str, *, keep_lines: bool = False) -> str:
    """Return the text with all that could steer a terminal, or hide in it, escaped."""
    if text.isprintable():
        return text
    if keep_lines:
        return "\n".join(printable(line) for line in text.split("\n"))
    return re.sub(_UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), text)


def shorten(text: str, width: int) -> str:
    """Cut text to `width` characters. Secrets go first, since half of one would not be noticed."""
    if len(text) <= width:
        return text
    text = redact(text[: width + 4096])
    return text if len(text) <= width else text[: width - 3] + "..."


def preview(value: object, width: int = 80) -> str:
    """Return a value as a reason shows it: as JSON, so that "20" and 20 look different."""
    return shorten(encode(to_json(value, lenient=True)).decode(), width)


def pluralize(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_names(names: list[str], most: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    shown = ", ".join(shorten(name, 60) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
