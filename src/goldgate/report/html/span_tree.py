"""A trace's spans as pages show them: the rows of a tree, and the failures among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from goldgate.records.trace import Span
from goldgate.tracing.span_tree import order_tree

MOST_ROWS = 1_000
MOST_FAILURES = 5  # above the tree
MOST_ANCESTORS = 4  # named beside a failure


@dataclass(eq=False)
class Row:
    span: Span
    parent: "Row | None"
    depth: int

    @property
    def failed(self) -> bool:
        return self.span.status == "error" or bool(self.span.error)

    @property
    def reason(self) -> str:
        """The error, without a traceback that follows it."""
        error = self.span.error or ""
        return error.partition("Traceback (most recent call last)")[0].strip() or error

    @property
    def failed_agent(self) -> "Row | None":
        """The outermost agent that this span's error was passed up to."""
        above = takewhile(lambda row: _repeats_error(row, self), self.ancestors())
        return next(reversed([row for row in above if row.span.kind == "agent"]), None)

    @property
    def seconds(self) -> float | None:
        start, end = self.span.start, self.span.end
        return None if start is None or end is None or end < start else end - start

    @property
    def path(self) -> list[str]:
        """The names of the nearest spans that hold this one, outermost first."""
        names = [row.span.name for row in islice(self.ancestors(), MOST_ANCESTORS)]
        if self.depth > MOST_ANCESTORS:
            names.append("…")
        return names[::-1]

    def ancestors(self) -> "Iterator[Row]":
        row = self
        while row.parent:
            row = row.parent
            yield row


class SpanTree(NamedTuple):
    rows: list[Row | int]  # a number stands for so many rows that were left out
    failures: list[Row]
    more_failures: int
    start: float
    seconds: float  # from the first start to the last end


def arrange_spans(spans: list[Span]) -> SpanTree:
    """Return the spans as a tree that fits a page. Failures are the last to be left out."""
    rows = _make_rows(spans)
    timed = [row.span for row in rows if row.seconds is not None]
    start = min((span.start or 0 for span in timed), default=0)
    end = max((span.end or 0 for span in timed), default=0)
    failures = _find_failures(rows)
    first = failures[:MOST_FAILURES]
    return SpanTree(_thin(rows, first), first, len(failures) - len(first), start, end - start)


def _make_rows(spans: list[Span]) -> list[Row]:
    rows: dict[str | None, Row] = {}
    for span in order_tree(spans):
        parent = rows.get(span.parent)
        rows[span.id] = Row(span, parent, parent.depth + 1 if parent else 0)
    return list(rows.values())


def _find_failures(rows: list[Row]) -> list[Row]:
    """Return the rows where a failure began. Those that ended an agent or a parent come first."""
    failed = [row for row in rows if row.failed]
    echoes = {row.parent for row in failed if row.parent and _repeats_error(row.parent, row)}
    own = [row for row in failed if row not in echoes]
    return sorted(own, key=lambda row: row.span.kind != "agent" and row.parent not in echoes)


def _repeats_error(parent: Row, child: Row) -> bool:
    """Return whether the parent failed with no reason or the child's, under whichever type."""
    if not parent.reason:
        return parent.failed
    message = child.reason.partition(": ")[2] or child.reason
    return bool(message) and parent.reason.endswith(message)


def _thin(rows: list[Row], failures: list[Row]) -> list[Row | int]:
    """Return at most `MOST_ROWS`: the failures, what holds them, and then the outermost rows."""
    holders = {holder for row in failures for holder in row.ancestors()}
    ranked = sorted(
        rows, key=lambda row: (row not in failures, not row.failed, row not in holders, row.depth)
    )
    kept = set(ranked[:MOST_ROWS])
    shown: list[Row | int] = []
    for is_kept, group in groupby(rows, key=lambda row: row in kept):
        stretch = list(group)
        shown += stretch if is_kept else [len(stretch)]
    return shown
