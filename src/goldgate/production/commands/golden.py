"""goldgate golden"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from goldgate.cli.command import Output, subcommand
from goldgate.core.text import pluralize
from goldgate.files.spellings import read_flag
from goldgate.production.golden import (
    REASONS,
    Golden,
    GoldenReview,
    add_goldens,
    list_goldens,
    retire_goldens,
    review_goldens,
)
from goldgate.records.errors import suggest
from goldgate.report.layout import bold, paragraph, safe, table
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig

_ACTIONS = ("list", "add", "retire", "review")


@subcommand()
@click.argument("names", metavar="[SUITE] [list | add ID... | retire ID... | review]", nargs=-1)
@click.option("--reason", metavar="WHY", help=f"For add: {', '.join(REASONS)}, or your own words.")
@click.option("--review-by", metavar="DATE", help="For add. Default: in a quarter.")
def command(
    names: tuple[str, ...],
    reason: str | None,
    review_by: str | None,
    store: str | None,
) -> Output:
    """List, add, retire and review golden cases.

    `review` is the quarterly check. It exits with 1 if production fails in a way that no case
    covers, or a golden case is stale or overdue.
    """
    words = list(names)
    file = next((word for word in words[:2] if word.endswith((".yaml", ".yml", ".json"))), None)
    if file:
        words.remove(file)
    action, *ids = words or ["list"]
    if action not in _ACTIONS:
        raise click.UsageError(f"Unknown action '{action}'. {suggest(action, _ACTIONS)}")
    if bool(ids) != (action in ("add", "retire")):
        raise click.UsageError("add and retire take the ids of cases; list and review take none.")
    if action == "add" and not (reason and isinstance(read_flag(reason), str)):
        raise click.UsageError(f"Say why with --reason: {', '.join(REASONS)}, or your own words.")
    config = SuiteConfig.read(Path(file or DEFAULT_FILE))
    if action == "review":
        found = review_goldens(config, config.open_store(store))
        decision = "block" if found.uncovered or found.stale or found.overdue else "pass"
        return Output(found, _review_lines(found), decision)
    if action == "add":
        title, listed = "Now golden", add_goldens(config, ids, str(reason), review_by)
    elif action == "retire":
        title, listed = "Now ordinary", retire_goldens(config, ids)
    else:
        title, listed = "Golden cases", list_goldens(config)
    return Output({"goldens": listed}, _golden_lines(title, listed))


def _golden_lines(title: str, goldens: Sequence[Golden]) -> Iterator[str]:
    if not goldens:
        yield "No case is golden. Make one so: goldgate golden add ID --reason costly"
        return
    rows = [(safe(g.id, 40), safe(g.reason or "-", 45), safe(g.review_by or "-")) for g in goldens]
    yield from table((title, "reason", "review by"), rows, "<<<")


def _review_lines(review: GoldenReview) -> Iterator[str]:
    failures = pluralize(review.failures, "production failure")
    yield f"{pluralize(review.goldens, 'golden case')}; {failures} in the last quarter"
    if review.uncovered:
        rows = [
            (safe(u.kind + (u.about and f": {u.about}"), 70), f"{u.times:,}", safe(u.traces[0], 34))
            for u in review.uncovered
        ]
        yield ""
        yield from table(("No case covers", "times", "newest trace"), rows, "<><")
        yield "Cover one with `goldgate promote TRACE`, or tag a case with its name."
    if review.new_traffic:
        rows = [
            (safe(k.kind, 55), f"{k.times:,}", safe(k.traces[0], 34)) for k in review.new_traffic
        ]
        yield ""
        yield from table(("Traffic like no case", "times", "newest trace"), rows, "<><")
        yield "Consider a case for each, even where the agent was right."
    if review.stale:
        yield ""
        yield bold("Stale")
        for stale in review.stale:
            yield from paragraph(safe(stale.why), f"  {safe(stale.id, 40)}: ")
    if review.overdue:
        yield ""
        yield from _golden_lines("Due for review", review.overdue)
        yield "Keep one with `goldgate golden add ID --reason ...`, or retire it."
    if not (review.uncovered or review.stale or review.overdue):
        if review.new_traffic:
            yield "No failure is uncovered, and no case is stale or overdue."
        else:
            yield "Nothing is uncovered, stale or overdue."
