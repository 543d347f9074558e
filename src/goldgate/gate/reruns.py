"""Adds up the runs of one version against one baseline, so that a rerun is no fresh chance.

A comparison stops at about the same weight of evidence whether it passes or blocks, so the sum of
several is close to a count. After a block, a version ships once its passes outnumber its blocks.
If one run misses a drop with the chance m, any number of reruns miss it with at most m / (1 - m).
Replay cannot see the provider change, so only live passes answer a live block.
"""

from collections.abc import Iterable, Sequence

from goldgate.core.text import format_names, pluralize
from goldgate.records.results import Attempt, Check, Regression

# An undecided run counts against the version from this log likelihood ratio on. Otherwise a small
# budget would let a team throw away every run that was heading for a block.
_LEANING = 1.0
_INTERVAL_IN_ERRORS = 2 * 1.96
_FAR_IN_MARGINS = 2


def weigh_run(
    run: str, compared: Sequence[Check], figures: Regression, *, replayed: bool = False
) -> Attempt | None:
    """Return what a run's comparison with the baseline adds to the evidence, if anything."""
    statuses = {check.status for check in compared}
    if statuses == {"pass"}:
        return Attempt(run, "pass", replayed=replayed)
    low, high = figures.interval or (0.0, 0.0)
    if "block" in statuses:
        return Attempt(run, "block", high < -_FAR_IN_MARGINS * figures.margin, replayed)
    lean = -(low + high + figures.margin) / 2 * figures.margin
    if lean > _LEANING * ((high - low) / _INTERVAL_IN_ERRORS) ** 2:
        return Attempt(run, "inconclusive", replayed=replayed)
    return None


def count_unanswered(earlier: Iterable[Attempt]) -> int:
    """Return how many runs against the version, oldest first, no later pass has answered.

    Passes are never saved up, since a variable may change the agent after them. Drops too far to
    be chance count once together: they come from a missing key or the like.
    """
    count = 0
    for attempt in earlier:
        if attempt.decision == "pass":
            count = max(0, count - 1)
        else:
            count = max(1, count) if attempt.far else count + 1
    return count


def awaits_live_pass(earlier: Iterable[Attempt]) -> bool:
    """Return whether the last live run left the version held."""
    live = [attempt for attempt in earlier if not attempt.replayed]
    return bool(live) and (live[-1].decision != "pass" or count_unanswered(live[:-1]) > 0)


def adds_evidence(earlier: Sequence[Attempt], now: Attempt) -> bool:
    """Return whether later runs must know of this one. A pass that answers nothing is dropped."""
    if now.decision != "pass":
        return True
    return not now.replayed if awaits_live_pass(earlier) else count_unanswered(earlier) > 0


def check_reruns(earlier: Sequence[Attempt], now: Attempt | None) -> Check | None:
    """Return the check on a run that passed its own comparison, after one that did not."""
    against = [attempt.run for attempt in earlier if attempt.decision != "pass"]
    if not (against and now and now.decision == "pass"):
        return None
    before = (
        f"the same files were worse than this baseline in {pluralize(len(against), 'earlier run')}"
        f" ({format_names(against)})"
    )
    if now.replayed and awaits_live_pass(earlier):
        reason = f"{before}. That was live, and a replay cannot see the provider change"
        return Check("reruns", "inconclusive", f"{reason}. Run it again with --no-replay")
    if more := count_unanswered(earlier):
        reason = f"{before}. This run passed, but it takes {pluralize(more, 'more passing run')}"
        return Check("reruns", "inconclusive", f"{reason} to outweigh that. Run it again")
    return Check("reruns", "pass", f"{before}, and the passes since outweigh that")
