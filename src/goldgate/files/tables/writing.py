"""Writes CSV that a spreadsheet opens as it is, and in which no text becomes a formula."""

import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from goldgate.core.secrets import redact
from goldgate.core.text import printable, shorten
from goldgate.core.values import as_text

_LONGEST_CELL = 32_000  # spreadsheets hold 32,767 characters
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_ROWS_A_PART = 200


def csv_parts(rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    """Yield the CSV in parts. None is an empty cell, and what is not text is written as JSON."""
    import csv

    rest = iter(rows)
    while some := list(islice(rest, _ROWS_A_PART)):
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)  # or a semicolon could start a new cell
        writer.writerows(map(_cell, row) for row in some)
        yield text.getvalue()


def _cell(value: Any) -> str:
    if value is None or value == "":
        return ""
    text = as_text(value)
    if isinstance(value, int | float):
        return text
    text = shorten(printable(redact(text), keep_lines=True), _LONGEST_CELL)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
