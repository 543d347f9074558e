"""Keeps which reviewer holds which item of a queue, so that all servers of one store agree."""

import time
from collections.abc import Sequence

from goldgate.core.times import DAY
from goldgate.core.values import fingerprint
from goldgate.production.records import ReviewSubject
from goldgate.store.runs import Store

HOLD_MINUTES = 15
_REMEMBERED = DAY  # after a hold has ended, for a review that is saved late


class Holds:
    """One reviewer's share of a suite's queues."""

    def __init__(self, store: Store, suite: str, reviewer: str) -> None:
        self._database = store.database
        self._suite = suite
        self._reviewer = reviewer

    def take(self, waiting: Sequence[ReviewSubject]) -> ReviewSubject | None:
        """Hold and return the first item that nobody else holds, or the one already held.

        Holds and skips both end, and their items lead the queue again. Otherwise what was
        reviewed would be no random sample.
        """
        if not waiting:
            return None
        database, suite, now = self._database, self._suite, time.time()
        with database.transaction():
            sql = "DELETE FROM review_holds WHERE suite = ? AND ends < ?"
            database.execute(sql, suite, now - _REMEMBERED)
            sql = "SELECT item, reviewer, skipped, ends FROM review_holds WHERE suite = ?"
            free = {_hash(subject): subject for subject in waiting}
            rank = {}  # under 0 if held, and else those skipped longest ago come first
            for item, reviewer, skipped, ends in database.query(f"{sql} AND ends > ?", suite, now):
                if reviewer == self._reviewer:
                    rank[item] = ends if skipped else -1
                elif not skipped:
                    free.pop(item, None)
            if not free:
                return None
            item = min(free, key=lambda item: rank.get(item, 0))
            database.insert(
                "review_holds",
                [(suite, item, self._reviewer, 0, now + 60 * HOLD_MINUTES)],
                on_conflict="""(suite, item, reviewer)
                    DO UPDATE SET skipped = 0, ends = excluded.ends""",
            )
        return free[item]

    def skip(self, subject: ReviewSubject) -> None:
        """Leave the item to the others for a while."""
        sql = """UPDATE review_holds SET skipped = 1, ends = ?
            WHERE suite = ? AND item = ? AND reviewer = ?"""
        ends = time.time() + 60 * HOLD_MINUTES
        self._database.execute(sql, ends, self._suite, _hash(subject), self._reviewer)

    def find_other_holder(self, subject: ReviewSubject) -> str | None:
        sql = """SELECT reviewer FROM review_holds
            WHERE suite = ? AND item = ? AND reviewer <> ? AND skipped = 0 AND ends > ?"""
        rows = self._database.query(sql, self._suite, _hash(subject), self._reviewer, time.time())
        return next((reviewer for (reviewer,) in list(rows)), None)

    def was_handed_out(self, subject: ReviewSubject) -> bool:
        """Return whether a queue gave the item to anyone, so that no person chose it."""
        sql = "SELECT 1 FROM review_holds WHERE suite = ? AND item = ?"
        return self._database.exists() and any(
            list(self._database.query(sql, self._suite, _hash(subject)))
        )


def _hash(subject: ReviewSubject) -> str:
    """Return a hash in place of the id, which must leave the store when its trace is purged."""
    return fingerprint(list(subject))
