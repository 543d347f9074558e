"""How the test differs from the one that the baseline took."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from goldgate.gate.fidelity import LEVELS
from goldgate.metrics.catalog import repeats_in
from goldgate.records.baseline import Baseline, BaselineCase
from goldgate.records.case import Case
from goldgate.records.results import Changes, Check
from goldgate.records.settings import (
    CalibrationSettings,
    GateSettings,
    RegressionSettings,
    Thresholds,
)
from goldgate.records.shapes import convert
from goldgate.records.text import count, some

MOST_LOOSENINGS_SHOWN = 8
# Limits that a run meets anyway when every case must pass, beside those on pass^K and pass@K.
_MET_BY_PASSING = {("min", "accuracy"), ("max", "false_positive_rate"), ("max", "error_rate")}


def find_changes(
    baseline: Baseline,
    *,
    cases: Sequence[Case],
    hashes: Sequence[str],
    graders: str,
    gate: GateSettings | None,
    accepted: bool,
) -> Changes:
    """`cases` are all of the suite's, whatever the run selects."""
    then = baseline.cases
    now = {case.id: digest for case, digest in zip(cases, hashes, strict=True)}
    old_gate = convert(baseline.gate or {}, GateSettings)
    return Changes(
        new=[case for case in now if case not in then],
        edited=[case for case in now if case in then and then[case].hash != now[case]],
        deleted=[case for case in then if case not in now],
        graders=graders != baseline.graders,
        loosened=[
            *_gate_loosenings(old_gate, gate or GateSettings(), baseline),
            *_case_loosenings(baseline, cases, _needs_all(old_gate)),
        ],
        accepted=accepted,
    )


def changes_check(changes: Changes) -> Check | None:
    """None when nothing differs."""
    found = [
        f"{count(len(ids), 'case')} {how} ({some(ids)})"
        for how, ids in (("edited", changes.edited), ("deleted", changes.deleted))
        if ids
    ]
    if changes.graders:
        found.append("the graders changed")
    found += changes.loosened[:MOST_LOOSENINGS_SHOWN]
    if hidden := changes.loosened[MOST_LOOSENINGS_SHOWN:]:
        found.append(f"{count(len(hidden), 'more rule')} loosened")
    accepted = "accepted: " if found else ""
    if changes.new:
        new = count(len(changes.new), "new case")
        found.append(f"{new}, not compared with the baseline ({some(changes.new)})")
    if not found:
        return None
    if not changes.blocking:
        return Check("changes", "pass", accepted + "; ".join(found))
    reason = (
        f"the test changed since the baseline: {'; '.join(found)}. "
        "If that is meant, run with --accept-changes"
    )
    return Check("changes", "block", reason, changes.edited + changes.deleted)


def _needs_all(gate: GateSettings) -> bool:
    """A gate with no condition asks every case to pass."""
    limits = (gate, *gate.slices.values())
    return gate.regression is None and not any(own.min or own.max for own in limits)


def _gate_loosenings(old: GateSettings, new: GateSettings, baseline: Baseline) -> Iterator[str]:
    all_pass = _needs_all(new) or new.min.get("accuracy") == 1
    if _needs_all(old) and not all_pass:
        # A release that fails cases was never held to "all must pass". Its team measured it
        # first and is now turning the comparison on.
        flawless = all(case.passed == case.trials for case in baseline.cases.values())
        if flawless or new.regression is None:
            yield "the gate no longer needs every case to pass"
    yield from _limit_loosenings(old, new, "gate", all_pass)
    for tag, limits in old.slices.items():
        kept = new.slices.get(tag, Thresholds())
        if lost := list(_limit_loosenings(limits, kept, f"gate.slices.{tag}", all_pass)):
            yield from lost if tag in new.slices else [f"gate.slices.{tag} removed"]
    for risk, level in old.fidelity.items():
        if risk not in new.fidelity:
            yield f"gate.fidelity.{risk} removed"
        elif LEVELS.index(new.fidelity[risk]) < LEVELS.index(level):
            yield f"gate.fidelity.{risk} lowered from {level} to {new.fidelity[risk]}"
    if old.calibration is not None:
        yield from _calibration_loosenings(old.calibration, new.calibration)
    if old.regression is not None:
        if new.regression is None:
            yield "gate.regression removed"
        else:
            yield from _regression_loosenings(old.regression, new.regression)


def _limit_loosenings(old: Thresholds, new: Thresholds, key: str, all_pass: bool) -> Iterator[str]:
    for side, before, after in (("min", old.min, new.min), ("max", old.max, new.max)):
        for name, bound in before.items():
            implied = (side, name) in _MET_BY_PASSING or (side == "min" and repeats_in(name))
            if not (all_pass and implied):
                yield from _moved(f"{key}.{side}.{name}", bound, after.get(name), side)


def _regression_loosenings(old: RegressionSettings, new: RegressionSettings) -> Iterator[str]:
    key = "gate.regression"
    for name in ("margin", "miss_rate", "score_drop"):
        yield from _moved(f"{key}.{name}", getattr(old, name), getattr(new, name), "max")
    # A lower rate makes it harder to confirm that a score dropped or a cost rose.
    yield from _moved(f"{key}.false_block_rate", old.false_block_rate, new.false_block_rate, "min")
    for amount, rise in old.max_rise.items():
        yield from _moved(f"{key}.max_rise.{amount}", rise, new.max_rise.get(amount), "max")
    if old.block_on_broken and not new.block_on_broken:
        yield f"{key}.block_on_broken turned off"


def _calibration_loosenings(
    old: CalibrationSettings, new: CalibrationSettings | None
) -> Iterator[str]:
    key = "gate.calibration"
    if new is None:
        yield f"{key} removed"
        return
    for name in ("max_false_pass_rate", "max_false_fail_rate", "min_kappa", "min_labels"):
        if (before := getattr(old, name)) is not None:
            yield from _moved(f"{key}.{name}", before, getattr(new, name), name[:3])
    if dropped := [name for name in old.graders if name not in new.graders]:
        yield f"{key}.graders no longer names {some(dropped)}"
    elif new.graders and not old.graders:
        yield f"{key}.graders narrowed to {some(new.graders)}"


def _moved(key: str, before: float, after: float | None, side: str) -> Iterator[str]:
    if after is None:
        yield f"{key} removed"
    elif after < before if side == "min" else after > before:
        how = "lowered" if side == "min" else "raised"
        yield f"{key} {how} from {before:.12g} to {after:.12g}"


def _case_loosenings(baseline: Baseline, cases: Sequence[Case], needed_all: bool) -> Iterator[str]:
    ids_by_change: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        if then := baseline.cases.get(case.id):
            for change in _demotions(then, case, needed_all):
                ids_by_change[change].append(case.id)
    for change, ids in ids_by_change.items():
        yield f"{count(len(ids), 'case')} {change} ({some(ids)})"


def _demotions(then: BaselineCase, case: Case, needed_all: bool) -> Iterator[str]:
    if then.golden and not case.golden:
        yield "no longer golden"
    if case.min_pass_rate is not None:
        promoted = case.golden and not then.golden and not needed_all
        if then.min_pass_rate is not None:
            if case.min_pass_rate < then.min_pass_rate:
                yield "with a lower min_pass_rate"
        elif case.min_pass_rate < 1 and not promoted:
            yield "given a min_pass_rate"
    for tag in then.tags:
        if tag not in case.tags:
            yield f"no longer tagged '{tag}'"
