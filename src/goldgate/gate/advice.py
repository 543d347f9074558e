"""Warns of checks and limits on actions that show less than they seem to."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from goldgate.core.text import format_names, pluralize
from goldgate.metrics.actions import count_actions
from goldgate.metrics.catalog import class_metric, percent
from goldgate.metrics.sample import Sample, trials_by_tag
from goldgate.records.case import Case
from goldgate.records.settings import GateSettings, Thresholds
from goldgate.records.tools import READ_ONLY, ToolSettings, matching_key
from goldgate.records.trial import ToolReport, Trial

_ALPHA = 0.05
# No number of actions shows 100%, so a limit of 1 is held to this.
_NEARLY_ALL = 0.99


class _Claim(NamedTuple):
    """A limit on a risk class: the share that it asks for, and the actions behind it."""

    name: str
    share: float
    actions: int
    repeated: bool


def warn_of_unchecked_actions(
    gate: GateSettings | None,
    cases: Sequence[Case],
    trials: Sequence[Trial],
    used: ToolReport | None,
) -> list[str]:
    """Return a warning if cases with no `actions` called tools that change something.

    Such a case lets the agent do anything, which a blank cell seldom means.
    """
    if used is None or not _may_have_unchecked_calls(used):
        return []
    scopes = [gate, *gate.slices.values()] if gate else []
    gated = {name.rpartition(".")[0] for limits in scopes for name in _claimed_shares(limits)}
    loose, left_out, tools, others = set[str](), set[str](), set[str](), False
    for trial in trials:
        if trial.conduct is None:
            continue
        if trial.conduct.classes is not None:
            others = True
            continue
        for own in trial.conduct.tools:
            if own.risk != READ_ONLY:
                tools.add(own.tool)
                (left_out if own.risk in gated else loose).add(trial.case)
    ids = left_out
    if others and loose:  # graders of a case's own, as a kept attack has, may be its check
        ids = ids | {case.id for case in cases if case.id in loose and not case.graders}
    if not ids:
        return []
    effect = "which precision leaves out" if left_out else "where any call passes"
    return [
        f"A tool that changes something ({format_names(sorted(tools), 3)}) was called in "
        f"{pluralize(len(ids), 'case')} with no `actions`, {effect}: {format_names(sorted(ids))}. "
        "Give each its `actions`, or `actions: []` (in a table, `[]`) if it must change nothing."
    ]


def _may_have_unchecked_calls(used: ToolReport) -> bool:
    """Return whether some calls were not tallied, as only cases with `actions` are.

    This spares most runs a look at each trial.
    """
    calls = sum(own.calls for own in used.tools if own.risk != READ_ONLY)
    return calls != sum(own.attempted for risk, own in used.classes.items() if risk != READ_ONLY)


def warn_of_weak_limits(
    gate: GateSettings | None,
    cases: Sequence[Case],
    trials: Sequence[Trial],
    tools: dict[str, ToolSettings],
) -> list[str]:
    """Return warnings on the limits on risk classes that prove less than they seem to."""
    if gate is None:
        return []
    scopes: dict[str, Thresholds] = {"": gate, **gate.slices}
    claims = {tag: found for tag, limits in scopes.items() if (found := _claimed_shares(limits))}
    if not claims:
        return []
    trials = [trial for trial in trials if not trial.rerun]
    tagged = trials_by_tag(cases, trials) if any(claims) else {}
    warnings: list[str] = []
    limits: list[_Claim] = []
    for tag, own in claims.items():
        prefix = f"{tag}." if tag else ""
        warnings += _warn_of_lone_precision(own, own | claims.get("", {}), prefix)
        sample = Sample(tagged.get(tag, ()) if tag else trials)
        for name, share in own.items():
            size = math.ceil(round(count_actions(sample, name), 6))
            limits.append(_Claim(prefix + name, share, size, sample.trials > sample.cases))
    gated = {name.rpartition(".")[0] for own in claims.values() for name in own}
    return [
        *warnings,
        *_warn_of_too_few(limits),
        *_warn_of_undeclared_risk(gated, cases, trials, tools),
    ]


def clean_actions_for(share: float) -> int:
    """Return how many right actions in a row show that share with 95% confidence."""
    return math.ceil(math.log(_ALPHA) / math.log(_NEARLY_ALL if share >= 1 else share))


def _claimed_shares(limits: Thresholds) -> dict[str, float]:
    """Return, for each limit on a risk class, the share of actions that it says go right."""
    claims = {}
    for side, bounds in (("min", limits.min), ("max", limits.max)):
        for name, bound in bounds.items():
            parts = class_metric(name)
            if parts and (side == "max") == (parts[1] == "missed_action_rate"):
                claims[name] = 1 - bound if side == "max" else bound
    return {name: share for name, share in claims.items() if share > 0}


def _warn_of_lone_precision(
    claims: dict[str, float], in_force: dict[str, float], prefix: str
) -> Iterator[str]:
    for name in claims:
        risk, _, kind = name.rpartition(".")
        partners = {f"{risk}.recall", f"{risk}.missed_action_rate"}
        if kind == "precision" and partners.isdisjoint(in_force):
            yield (
                f"{prefix}{name} is gated without recall, and an agent that hardly ever acts can "
                f"be perfectly precise. Add a minimum for {risk}.recall."
            )


def _warn_of_too_few(limits: list[_Claim]) -> Iterator[str]:
    """Yield one warning for all limits with too few actions, naming the one furthest short."""
    # With no action at all, the check itself says so.
    thin = [own for own in limits if 0 < own.actions < clean_actions_for(own.share)]
    if not thin:
        return
    name, share, size, repeated = min(
        thin, key=lambda own: own.actions / clean_actions_for(own.share)
    )
    claim = f"even {percent(_NEARLY_ALL)}" if share >= 1 else percent(share, 3)
    others = f" and {pluralize(len(thin) - 1, 'other limit')}" if thin[1:] else ""
    yield (
        f"Too few actions for {name}{others}: {claim} takes {clean_actions_for(share):,} clean "
        f"ones, and it has {size:,}{' (repeats count once)' if repeated else ''}."
    )


def _warn_of_undeclared_risk(
    gated: set[str], cases: Sequence[Case], trials: Sequence[Trial], tools: dict[str, ToolSettings]
) -> Iterator[str]:
    """Yield a warning on tools that are in a gated class only by default."""
    classed = {key: own for key, own in tools.items() if own.risk}
    classed |= {key: own for c in cases for key, own in (c.tools or {}).items() if own.risk}
    called = set()
    for trial in trials:
        for own in trial.conduct.tools if trial.conduct else ():
            if own.risk in gated and own.risk != READ_ONLY:
                called.add(own.tool)
    if unclassed := sorted(tool for tool in called if matching_key(tool, classed) is None):
        yield (
            f"No `risk` is declared for {format_names(unclassed)}, so the strictest class is "
            "assumed. Declare it under `tools`."
        )
