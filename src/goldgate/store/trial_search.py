"""Finds a run's trials in the store, decoding only those that are shown."""

from typing import Any

import msgspec

from goldgate.core.values import encode
from goldgate.records.case import Case
from goldgate.records.trial import Trial
from goldgate.store.database import like_pattern
from goldgate.store.runs import StoredRun

Slot = tuple[int, int]  # a case's position, and a repeat
_OURS = "run = (SELECT number FROM runs WHERE id = ?)"
_ITS_CASE = "FROM cases c WHERE c.run = t.run AND c.position = t.position"


class TrialSearch:
    """The queries behind the pages of one run."""

    def __init__(self, stored: StoredRun) -> None:
        self._query = stored.database.query
        self._dialect = stored.database.dialect
        # No text in a trial can match, since quotes within a string are escaped.
        self._not_passed = f"""{self._dialect.find}(trial, '"outcome":"pass"') = 0"""
        self._id = stored.record.id
        self._positions: dict[str, int] = {}
        self._unread = 0

    def page(
        self, skipped: int, size: int, *, text: str, outcome: str, failing: bool, tag: str | None
    ) -> tuple[list[tuple[int, Trial]], int]:
        """Return a page of the trials that match, with their positions, and how many match."""
        conditions, values, dialect = [_OURS], [self._id], self._dialect
        if failing:  # any outcome but a pass
            conditions.append(self._not_passed)
        elif outcome:
            conditions.append(f"{dialect.find}(trial, ?) > 0")
            values.append(f'"outcome":"{outcome}"')
        if tag is not None:
            tagged = f"{dialect.find}(body, ?) > 0 AND {dialect.has_tag}"
            conditions.append(f"EXISTS (SELECT 1 {_ITS_CASE} AND {tagged})")
            values += [encode(tag).decode()] * 2
        if text:
            columns = ("trial", "trace", f"(SELECT body {_ITS_CASE})")
            conditions.append(f"({' OR '.join(f'{c} {dialect.like}' for c in columns)})")
            values += [like_pattern(encode(text).decode()[1:-1])] * 3
        matching = f"FROM trials t WHERE {' AND '.join(conditions)}"
        sql = f"SELECT position, trial {matching} ORDER BY position, repeat LIMIT ? OFFSET ?"
        found = [
            (position, msgspec.json.decode(trial, type=Trial))
            for position, trial in self._query(sql, *values, size, skipped)
        ]
        if len(found) < size:
            return found, skipped + len(found)
        return found, self._first(f"SELECT count(*) {matching}", *values)[0]

    def case(self, position: int) -> Case:
        sql = f"SELECT body FROM cases WHERE {_OURS} AND position = ?"
        return msgspec.json.decode(self._first(sql, self._id, position)[0], type=Case)

    def repeats(self, position: int) -> list[Trial]:
        sql = f"SELECT trial FROM trials WHERE {_OURS} AND position = ? ORDER BY repeat"
        rows = self._query(sql, self._id, position)
        return [msgspec.json.decode(trial, type=Trial) for (trial,) in rows]

    def beside(self, slot: Slot, *, later: bool, failing: bool = False) -> Slot | None:
        """Return the slot of the next trial before or after this one, if there is one."""
        sign, order = (">", "ASC") if later else ("<", "DESC")
        sql = (
            f"SELECT position, repeat FROM trials WHERE {_OURS} "
            f"AND (position, repeat) {sign} (?, ?) {f'AND {self._not_passed}' if failing else ''} "
            f"ORDER BY position {order}, repeat {order} LIMIT 1"
        )
        found: Slot | None = self._first(sql, self._id, *slot)
        return found

    def position_of(self, case: str) -> int | None:
        """Return a case's position, reading only as many ids as that takes."""
        sql = (
            f"SELECT {self._dialect.case_id}, position FROM cases WHERE {_OURS} "
            "AND position >= ? ORDER BY position LIMIT 2000"
        )
        while case not in self._positions:
            if not (more := list(self._query(sql, self._id, self._unread))):
                return None
            self._positions.update(more)
            self._unread = more[-1][1] + 1
        return self._positions[case]

    def _first(self, sql: str, *values: Any) -> Any:
        rows = list(self._query(sql, *values))
        return rows[0] if rows else None
