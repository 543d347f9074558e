"""The golden cases and their review, for the terminal."""

from collections.abc import Iterator, Sequence

from goldgate.core.text import pluralize
from goldgate.production.golden_records import Golden, GoldenReview
from goldgate.report.layout import bold, paragraph, safe, table


def golden_lines(title: str, goldens: Sequence[Golden]) -> Iterator[str]:
    if not goldens:
        yield "No case is golden. Make one so: goldgate golden add ID --reason costly"
        return
    rows = [(safe(g.id, 40), safe(g.reason or "-", 45), safe(g.review_by or "-")) for g in goldens]
    yield from table((title, "reason", "review by"), rows, "<<<")


def review_lines(review: GoldenReview) -> Iterator[str]:
    failures = pluralize(review.failures, "production failure")
    yield f"{pluralize(review.goldens, 'golden case')}; {failures} in the last quarter"
    if review.uncovered:
        rows = [(safe(u.kind, 55), f"{u.times:,}", safe(u.traces[0], 34)) for u in review.uncovered]
        yield ""
        yield from table(("No case covers", "times", "newest trace"), rows, "<><")
        yield "Cover one with `goldgate promote TRACE`, or tag a case with its name."
    if review.stale:
        yield ""
        yield bold("Stale")
        for stale in review.stale:
            yield from paragraph(safe(stale.why), f"  {safe(stale.id, 40)}: ")
    if review.overdue:
        yield ""
        yield from golden_lines("Due for review", review.overdue)
        yield "Keep one with `goldgate golden add ID --reason ...`, or retire it."
    if not (review.uncovered or review.stale or review.overdue):
        yield "Nothing is uncovered, stale or overdue."
