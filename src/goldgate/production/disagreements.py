"""Finds the trials and traces on which reviewers differ, until one of them settles it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from goldgate.production.records import ReviewSubject
from goldgate.records.trial import Review
from goldgate.store.runs import Store

QUESTIONS = ("correct", "fix_appropriate", "time_acceptable")
_REVIEWED_TWICE = """SELECT time, number, body FROM reviews r WHERE suite = ?
    AND subject IN (
        SELECT subject FROM reviews WHERE suite = ? GROUP BY subject HAVING count(*) > 1)
    AND (trace IS NULL OR EXISTS (
        SELECT 1 FROM production p WHERE p.suite = r.suite AND p.id = r.trace))"""


def is_disputed(reviews: Sequence[Review]) -> bool:
    """Return whether two reviewers' last answers to a question differ. Reviews are oldest first."""
    settled = max((at for at, review in enumerate(reviews) if review.settles), default=0)
    for question in QUESTIONS:
        answers = ((review.reviewer, getattr(review, question)) for review in reviews[settled:])
        last = {reviewer: answer for reviewer, answer in answers if answer is not None}
        if len(set(last.values())) > 1:
            return True
    return False


def list_disagreements(store: Store, suite: str) -> dict[ReviewSubject, list[Review]]:
    """Return the reviews of each disputed trial and trace, the one first reviewed first."""
    if not store.database.exists():
        return {}
    rows = sorted(store.database.query(_REVIEWED_TWICE, suite, suite))
    grouped = group_reviews(msgspec.json.decode(body, type=Review) for _, _, body in rows)
    return {subject: reviews for subject, reviews in grouped.items() if is_disputed(reviews)}


def group_reviews(reviews: Iterable[Review]) -> dict[ReviewSubject, list[Review]]:
    grouped = defaultdict(list)
    for one in reviews:
        grouped[ReviewSubject(one.run, one.trace or one.case or "", one.repeat)].append(one)
    return dict(grouped)
