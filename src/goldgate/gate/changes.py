"""Finds how the test differs from the baseline's: its cases, its graders and a looser gate."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from goldgate.core.shapes import convert
from goldgate.core.text import format_names, pluralize
from goldgate.core.values import fingerprint, to_json
from goldgate.gate.decide import LEVELS
from goldgate.gate.tolerance import failure_limits, lenient_tags, needs_all, tolerates_all_kinds
from goldgate.metrics.catalog import repeats_in
from goldgate.records.baseline import Baseline, BaselineCase
from goldgate.records.case import Case
from goldgate.records.errors import KeyPath, spell_path
from goldgate.records.results import Changes, Check, ListedChange
from goldgate.records.settings import (
    CalibrationSettings,
    GateSettings,
    RegressionSettings,
    Thresholds,
)

MOST_LOOSENINGS_SHOWN = 8
_ID_LENGTH = 12
# Limits that a run meets anyway when every case must pass, beside those on pass^K and pass@K.
_MET_BY_PASSING = {("min", "accuracy"), ("max", "false_positive_rate"), ("max", "error_rate")}


class Loosening(NamedTuple):
    """A change that lets more through."""

    path: KeyPath  # of the key in the suite, or in the case
    words: str


def find_changes(
    baseline: Baseline,
    *,
    cases: Sequence[Case],
    hashes: Sequence[str],
    graders: str,
    gate: GateSettings | None,
    accepted: bool,
    accepted_ids: Collection[str] = (),
    others: Iterable[tuple[str, Any]] = (),
) -> Changes:
    """Return what changed since the baseline.

    `cases` are all of the suite's, whatever the run selects. `others` are more changes, each in
    words and with its new value.
    """
    then = baseline.cases
    now = {case.id: digest for case, digest in zip(cases, hashes, strict=True)}
    old_gate = convert(baseline.gate or {}, GateSettings)
    flawless = all(case.passed == case.trials for case in then.values())
    gate = gate or GateSettings()
    loosened = [
        *(
            (loosening.words, _value_at(to_json(gate), loosening.path[1:]))
            for loosening in gate_loosenings(old_gate, gate, flawless=flawless)
        ),
        *_case_loosenings(baseline, cases, old_gate),
        *others,
    ]
    changes = Changes(
        new=[case for case in now if case not in then],
        edited=[case for case in now if case in then and then[case].hash != now[case]],
        deleted=[case for case in then if case not in now],
        graders=graders != baseline.graders,
        loosened=[words for words, _ in loosened],
    )
    for words, value in (
        *([("the graders changed", graders)] if changes.graders else []),
        *loosened,
        *((f"case {case} edited", now[case]) for case in changes.edited),
        *((f"case {case} deleted", None) for case in changes.deleted),
    ):
        own = change_id(words, value)
        changes.listed.append(ListedChange(own, words, accepted or own in accepted_ids))
    changes.accepted = all(c.accepted for c in changes.listed) if changes.listed else accepted
    changes.unknown_ids = sorted(set(accepted_ids).difference(c.id for c in changes.listed))
    return changes


def change_id(what: str, value: Any) -> str:
    """Return the id of a change. It depends on the new value, so it lapses if that is edited."""
    return fingerprint([what, value])[:_ID_LENGTH]


def how_to_accept(ids: Sequence[str]) -> str:
    """Return the flags that accept these changes, for the end of a sentence."""
    if len(ids) > MOST_LOOSENINGS_SHOWN:
        return "--accept ID for each, or --accept-changes for all"
    return " ".join(f"--accept {own}" for own in ids) + " (or --accept-changes for all)"


def _value_at(value: Any, path: KeyPath) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def changes_check(changes: Changes) -> Check | None:
    """Return the check that blocks on changes until they are accepted, or None without any."""
    found = [
        f"{pluralize(len(ids), 'case')} {how} ({format_names(ids)})"
        for how, ids in (("edited", changes.edited), ("deleted", changes.deleted))
        if ids
    ]
    if changes.graders:
        found.append("the graders changed")
    found += changes.loosened[:MOST_LOOSENINGS_SHOWN]
    if hidden := changes.loosened[MOST_LOOSENINGS_SHOWN:]:
        found.append(f"{pluralize(len(hidden), 'more change')}")
    accepted = "accepted: " if found else ""
    if changes.new:
        new = pluralize(len(changes.new), "new case")
        found.append(f"{new}, not compared with the baseline ({format_names(changes.new)})")
    if not found:
        return None
    if not changes.blocking:
        return Check("changes", "pass", accepted + "; ".join(found))
    waiting = [change.id for change in changes.listed if not change.accepted]
    reason = f"the test changed since the baseline: {'; '.join(found)}. "
    if changes.unknown_ids:
        reason += f"None has the id {format_names(changes.unknown_ids)}: an edit changes an id. "
    reason += f"If that is meant, {'add' if len(waiting) < len(changes.listed) else 'run with'} "
    reason += how_to_accept(waiting)
    return Check("changes", "block", reason, changes.edited + changes.deleted)


def gate_loosenings(old: GateSettings, new: GateSettings, *, flawless: bool) -> Iterator[Loosening]:
    """Yield each way in which the new gate lets more through than the old.

    `flawless` is false if the release under the old gate is known to have failed cases.
    """
    all_pass = needs_all(new) or new.min.get("accuracy") == 1
    # A release that fails cases was never held to "all must pass". Its team measured it
    # first and is now turning the comparison on.
    if needs_all(old) and not all_pass and (flawless or new.regression is None):
        yield Loosening(("gate",), "the gate no longer needs every case to pass")
    if not (needs_all(old) or all_pass or tolerates_all_kinds(old)):
        yield from _newly_tolerated(old, new, flawless=flawless)
    yield from _limit_loosenings(old, new, ("gate",), all_pass)
    for tag, limits in old.slices.items():
        key, kept = ("gate", "slices", tag), new.slices.get(tag, Thresholds())
        if lost := list(_limit_loosenings(limits, kept, key, all_pass)):
            yield from lost if tag in new.slices else [_loosening(key, "removed")]
    for risk, level in old.fidelity.items():
        key = ("gate", "fidelity", risk)
        if risk not in new.fidelity:
            yield _loosening(key, "removed")
        elif LEVELS.index(new.fidelity[risk]) < LEVELS.index(level):
            yield _loosening(key, f"lowered from {level} to {new.fidelity[risk]}")
    if old.calibration is not None:
        yield from _calibration_loosenings(old.calibration, new.calibration)
    if old.regression is not None:
        yield from _regression_loosenings(old.regression, new.regression)


def _newly_tolerated(
    old: GateSettings, new: GateSettings, *, flawless: bool
) -> Iterator[Loosening]:
    """Yield the added limits that count failures which no limit counted, and so blocked."""
    how = "added, which tolerates failures that blocked before"
    if new.regression and flawless:
        yield _loosening(("gate", "regression"), how)
    for limit in failure_limits(new):
        if limit.allows_failures and not any(own.covers(limit) for own in failure_limits(old)):
            key: KeyPath = ("gate",) if limit.tag is None else ("gate", "slices", limit.tag)
            if limit.tag is None or limit.tag in old.slices:
                key = (*key, limit.side, limit.name)
            yield _loosening(key, how)


def _limit_loosenings(
    old: Thresholds, new: Thresholds, key: KeyPath, all_pass: bool
) -> Iterator[Loosening]:
    for side, before, after in (("min", old.min, new.min), ("max", old.max, new.max)):
        for name, bound in before.items():
            implied = (side, name) in _MET_BY_PASSING or (side == "min" and repeats_in(name))
            if not (all_pass and implied):
                yield from _bound_loosenings((*key, side, name), bound, after.get(name), side)


def _regression_loosenings(
    old: RegressionSettings, new: RegressionSettings | None
) -> Iterator[Loosening]:
    key = ("gate", "regression")
    if new is None:
        yield _loosening(key, "removed")
        return
    # A lower false_block_rate makes it harder to confirm that a score dropped or a cost rose.
    sides = {"margin": "max", "miss_rate": "max", "score_drop": "max", "false_block_rate": "min"}
    for name, side in sides.items():
        yield from _bound_loosenings((*key, name), getattr(old, name), getattr(new, name), side)
    for amount, rise in old.max_rise.items():
        yield from _bound_loosenings(
            (*key, "max_rise", amount), rise, new.max_rise.get(amount), "max"
        )
    if old.block_on_broken and not new.block_on_broken:
        yield _loosening((*key, "block_on_broken"), "turned off")


def _calibration_loosenings(
    old: CalibrationSettings, new: CalibrationSettings | None
) -> Iterator[Loosening]:
    key = ("gate", "calibration")
    if new is None:
        yield _loosening(key, "removed")
        return
    for name in ("max_false_pass_rate", "max_false_fail_rate", "min_kappa", "min_labels"):
        if (before := getattr(old, name)) is not None:
            yield from _bound_loosenings((*key, name), before, getattr(new, name), name[:3])
    if dropped := [name for name in old.graders if name not in new.graders]:
        yield _loosening((*key, "graders"), f"no longer names {format_names(dropped)}")
    elif new.graders and not old.graders:
        yield _loosening((*key, "graders"), f"narrowed to {format_names(new.graders)}")


def _bound_loosenings(
    key: KeyPath, before: float, after: float | None, side: str
) -> Iterator[Loosening]:
    if after is None:
        yield _loosening(key, "removed")
    elif after < before if side == "min" else after > before:
        how = "lowered" if side == "min" else "raised"
        yield _loosening(key, f"{how} from {before:.12g} to {after:.12g}")


def _loosening(key: KeyPath, how: str) -> Loosening:
    return Loosening(key, f"{spell_path(key)} {how}")


def _case_loosenings(
    baseline: Baseline, cases: Sequence[Case], gate: GateSettings
) -> Iterator[tuple[str, Any]]:
    needed_all, lenient = needs_all(gate), lenient_tags(gate)
    by_change: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        if then := baseline.cases.get(case.id):
            for demotion in demotions(then, case, needed_all, lenient):
                by_change[demotion.words].append(case)
    for change, own in by_change.items():
        rates = {case.id: case.min_pass_rate for case in own}
        yield f"{pluralize(len(own), 'case')} {change} ({format_names(list(rates))})", rates


def demotions(
    then: BaselineCase | Case, case: Case, needed_all: bool, lenient: Sequence[str] = ()
) -> Iterator[Loosening]:
    """Yield each way in which the case is held to less than it was.

    `then` has only the tags that the gate depends on. `lenient` tags let a case fail.
    """
    for tag in lenient:
        if tag in case.tags and tag not in then.tags:
            yield Loosening(("tags",), f"now tagged '{tag}', which tolerates failures")
    if then.golden and not case.golden:
        yield Loosening(("golden",), "no longer golden")
    if case.min_pass_rate is not None:
        promoted = case.golden and not then.golden and not needed_all
        if then.min_pass_rate is not None:
            if case.min_pass_rate < then.min_pass_rate:
                yield Loosening(("min_pass_rate",), "with a lower min_pass_rate")
        elif case.min_pass_rate < 1 and not promoted:
            yield Loosening(("min_pass_rate",), "given a min_pass_rate")
    for tag in then.tags:
        if tag not in case.tags:
            yield Loosening(("tags",), f"no longer tagged '{tag}'")
