"""Finds a table's header, which may stand under a title."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from goldgate.files.spellings import fold_header

SAMPLE_ROWS = 40


class Cells(NamedTuple):
    """A row that is not empty, before the header gives its cells names."""

    number: int
    values: list[Any]


def known_names(row: Cells, wanted: Collection[str]) -> int:
    """Return how many of the wanted names a row holds. `input.x` counts for `input`."""
    cells = [cell for cell in row.values if isinstance(cell, str) and len(cell) < 200]
    names = {fold_header(name) for cell in cells for name in (cell, cell.partition(".")[0])}
    return len(names.intersection(map(fold_header, wanted)) - {""})


def find_header(rows: Sequence[Cells], wanted: Collection[str]) -> int:
    """The header's index among a table's first rows."""
    widths = [sum(cell is not None for cell in row.values) for row in rows]
    usual = sorted(widths)[len(widths) // 2]
    best = most = 0
    for index, row in enumerate(rows):
        known = known_names(row, wanted)
        # One known word in a row of data must not turn the rows above it into a title.
        under_a_title = max(widths[:index], default=0) < max(widths[index], 2)
        if known > most and (under_a_title or known > most + 1):
            best, most = index, known
    return best if most else next(i for i, width in enumerate(widths) if width * 2 > usual)
