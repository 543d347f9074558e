"""Keeps people's verdicts on production traces and on runs' trials."""

import time
from collections.abc import Sequence

from goldgate.core.times import epoch
from goldgate.core.values import encode, fingerprint
from goldgate.production.store.observed import redacted
from goldgate.production.store.traces import Production
from goldgate.records.review import Review
from goldgate.store.runs import Store

_COLUMNS = "suite, subject, trace, run, hash, time, dated, cause, latest, body"
_MARK_LATEST = """UPDATE reviews SET latest = CASE number WHEN (
        SELECT number FROM reviews WHERE suite = ? AND subject = ?
        ORDER BY time DESC, number DESC LIMIT 1
    ) THEN 1 ELSE 0 END WHERE suite = ? AND subject = ?"""


class Reviews:
    def __init__(self, store: Store, suite: str) -> None:
        self._database = store.database
        self._production = Production(store, suite)
        self._suite = suite

    def add(self, reviews: Sequence[Review]) -> int:
        """Says how many are new. A review may come before its trace."""
        now, rows, traces = time.time(), [], []
        for review, body in redacted(reviews, "trace"):
            subject = encode(review.trace or [review.run, review.case, review.repeat]).decode()
            given = (epoch(review.time), 1) if review.time else (now, 0)
            about = (self._suite, subject, review.trace, review.run)
            rows.append((*about, fingerprint(review), *given, review.cause or None, 0, body))
            if review.trace:
                traces.append(review.trace)
        with self._production.changing(traces):
            added = self._database.insert(
                "reviews", rows, columns=_COLUMNS, on_conflict="DO NOTHING"
            )
            self.mark_latest([row[1] for row in rows])
        return added

    def mark_latest(self, subjects: Sequence[str]) -> None:
        self._database.write(_MARK_LATEST, [(self._suite, one) * 2 for one in subjects])

    def causes(self) -> dict[str, int]:
        """The commonest first. Only the newest review of a trace or a trial counts."""
        if not self._database.exists():
            return {}
        sql = """SELECT cause, count(*) FROM reviews
            WHERE suite = ? AND latest = 1 AND cause IS NOT NULL
            GROUP BY cause ORDER BY count(*) DESC, cause"""
        return dict(self._database.query(sql, self._suite))
