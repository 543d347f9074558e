"""The sentences that every kind of report has. They may hold users' text, not yet made safe."""

from collections.abc import Iterator

from goldgate.core.text import format_names, pluralize
from goldgate.metrics.catalog import COUNTS, duration
from goldgate.records.results import Results, Selection, Verdict
from goldgate.report.layout import outcome_counts

NOT_GATED = "NOT GATED"


def headline(verdict: Verdict) -> tuple[str, str]:
    """The verdict, and the words that follow it."""
    deciding = list(dict.fromkeys(c.name for c in verdict.checks if c.status == verdict.decision))
    no_release = f"no verdict on deploying: {'; '.join(verdict.not_a_release)}"
    if verdict.decision == "block" and verdict.gated:
        return "DEPLOY BLOCKED", f"by {format_names(deciding)}"
    if verdict.decision == "block":
        return "CHECKS FAILED", f"{format_names(deciding)}; {no_release}"
    if verdict.decision == "inconclusive":
        return "INCONCLUSIVE", f"not a pass; unsettled: {format_names(deciding)}"
    if verdict.decision == "pass" and verdict.gated:
        return "DEPLOY ALLOWED", "every check passed"
    return NOT_GATED, no_release


def size(results: Results) -> str:
    cases, trials = (int(results.metrics.get(name) or 0) for name in COUNTS)
    if not trials:
        return "No trial ran."
    ran = pluralize(cases, "case") + (f", {pluralize(trials, 'trial')}" if trials != cases else "")
    took = "" if results.seconds is None else f" in {duration(results.seconds)}"
    text = f"{ran}{took}: {outcome_counts(results.outcomes)}"
    # Trials that the gate asked for because of an earlier result have no part in the outcomes.
    reruns = trials - sum(results.outcomes.values())
    return f"{text}, {pluralize(reruns, 'rerun')}" if reruns > 0 else text


def caveats(results: Results) -> Iterator[str]:
    """Why the run may say less than it seems to."""
    if shard := results.selection.shard:
        yield f"This is shard {shard[0]}/{shard[1]}. The verdict comes from: goldgate merge FILE..."
    if part := _part(results.selection):
        yield f"Only part of the suite ran: {part}."
    if results.regression and results.regression.stopped_early:
        yield "The run stopped early, so its figures cover only the cases that ran."
    if not results.complete:
        yield "This run is unfinished. Finish it with: goldgate run --resume"


def _part(selection: Selection) -> str:
    parts = ["golden cases"] if selection.golden_only else []
    for noun, chosen in (("case", selection.ids), ("tag", selection.tags)):
        if chosen:
            parts.append(f"{noun}{'s' if len(chosen) > 1 else ''} {format_names(chosen)}")
    return "; ".join(parts)
