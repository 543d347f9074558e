"""Holds a judge's saved calibration to what the gate asks of it."""

import math

from goldgate.core.text import pluralize
from goldgate.metrics.catalog import percent
from goldgate.records.calibration import SavedGrader
from goldgate.records.results import Check, Decision
from goldgate.records.settings import CalibrationSettings

VOID = "its model, prompt, options or code changed since it was calibrated"


def calibration_check(
    name: str, fingerprint: str, saved: SavedGrader | None, limits: CalibrationSettings, fix: str
) -> Check:
    """`fix` is the command that calibrates this grader."""
    return Check(f"calibration.{name}", *_judge(fingerprint, saved, limits, fix))


def _judge(
    fingerprint: str, saved: SavedGrader | None, limits: CalibrationSettings, fix: str
) -> tuple[Decision, str]:
    if saved is None:
        return "inconclusive", f"it has no saved calibration. Run: {fix}"
    if saved.fingerprint != fingerprint:
        return "inconclusive", f"{VOID}. Run: {fix}"
    labels = pluralize(saved.labels, "label")
    if saved.labels < limits.min_labels:
        few = f"its calibration rests on {labels}, and the gate needs {limits.min_labels:,}"
        return "inconclusive", f"{few}. Label more, then run: {fix}"
    met, missed, unknown = [], [], []
    for figure, value, bound in (
        ("false pass rate", saved.false_pass_rate, limits.max_false_pass_rate),
        ("false fail rate", saved.false_fail_rate, limits.max_false_fail_rate),
        ("kappa", saved.kappa, limits.min_kappa),
    ):
        if value is None:  # even with no limit on it: the labels never showed the judge that side
            unknown.append(figure)
            continue
        is_floor = figure == "kappa"
        shown = f"{figure} {value:.3f}" if is_floor else f"{figure} {percent(value)}"
        if bound is None or math.isclose(value, bound) or (value > bound) == is_floor:
            met.append(shown)
        elif is_floor:
            missed.append(f"{shown} is below the minimum of {bound:g}")
        else:
            missed.append(f"{shown} is above the maximum of {percent(bound, 4)}")
    if missed:
        return "block", f"{'; '.join(missed)}, on {labels}. Improve the grader, then run: {fix}"
    if unknown:
        advice = "Label both right and wrong answers, then run"
        return "inconclusive", f"its {unknown[0]} is unknown. {advice}: {fix}"
    return "pass", f"{', '.join(met)}, on {labels}"
