"""Refuses a spreadsheet's row of totals, which would otherwise count as a record."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from goldgate.core.text import preview
from goldgate.files.json_lines import Row
from goldgate.files.tables.headers import SAMPLE_ROWS
from goldgate.records.errors import BadInput

_LABEL = re.compile(
    r"(?i)\W*(?:(?:[\w-]+ ){0,2}(?:sub-?)?totals?(?: \w+)?|sum|average|avg|mean|overall|count"
    r"|summe|gesamt\w*|ergebnis|mittelwert|somme|moyenne|totale|totaal|suma|soma|promedio"
    r"|итого|合計|合计|总计)\W*(?:\(.*\)\W*)?"
)
_FIGURE = re.compile(r"\W{0,3}\d[\d\s.,:/']*(?:\W{1,2}|[a-z]{1,9})?|#[A-Z/0]+[!?]?|=.*|-")


def refuse_totals(read: Callable[[], Iterable[Row]]) -> Iterator[Row]:
    """Yield the rows, but raise at one with a label such as `Total` and only figures after it.

    A record may look like that too. So the row must also lack what the others have, or be the
    last one and add them up.
    """
    sample: list[Row] = []
    label = None
    for row in read():
        label = _find_label(row) if sample else None
        if label and _has_gaps(row, sample):
            raise _not_a_record(label, row)
        if len(sample) < SAMPLE_ROWS:
            sample.append(row)
        yield row
    if label and _adds_up(row, read()):
        raise _not_a_record(label, row)


def _find_label(row: Row) -> str | None:
    cells = iter(row.data.values())
    for first in cells:
        if first is None:
            continue
        if not (isinstance(first, str) and len(first) < 40 and _LABEL.fullmatch(first)):
            return None
        figures = all(cell is None or _FIGURE.fullmatch(str(cell)) for cell in cells)
        return first if figures else None
    return None


def _has_gaps(row: Row, sample: list[Row]) -> bool:
    """Return whether the row leaves a column empty that most rows fill."""
    return any(
        2 * sum(other.data.get(name) is not None for other in sample) > len(sample)
        for name, cell in row.data.items()
        if cell is None
    )


def _adds_up(last: Row, rows: Iterable[Row]) -> bool:
    """Return whether a cell of the last row is the sum or the mean of its column."""
    sums, count = dict.fromkeys(last.data, 0.0), 0
    for row in rows:
        if row.place != last.place:
            count += 1
            for name in sums:
                sums[name] += _read_number(row.data.get(name)) or 0
    return count > 1 and any(
        math.isclose(figure, worked_out, rel_tol=0.005)
        for name, total in sums.items()
        if (figure := _read_number(last.data[name]))
        for worked_out in (total, total / count)
    )


def _read_number(cell: Any) -> float | None:
    with suppress(ValueError):
        return float(str(cell).strip("$€£% ").replace(",", "."))
    return None


def _not_a_record(label: str, row: Row) -> BadInput:
    return BadInput(
        f"the row {preview(label)} looks like a total of the others",
        remedy="Remove it. If it is a record, reword that cell.",
        place=row.place,
    )
