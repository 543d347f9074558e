"""A run's accuracy, corrected with the error rates that its judge showed earlier."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from goldgate.metrics.sample import UNKNOWN, Estimate
from goldgate.records.calibration import Agreement
from goldgate.records.trial import Trial
from goldgate.stats.correction import Bounded, undo_errors
from goldgate.stats.intervals import clustered_share


def corrected_accuracy(trials: Sequence[Trial], judge: str, rates: Agreement) -> Estimate:
    """Trials that another grader failed, or that the judge never saw, keep their outcome."""
    false_pass, false_fail = (_rate(rates, name) for name in ("false_pass_rate", "false_fail_rate"))
    repeats = Counter(trial.case for trial in trials)
    masses: dict[str, float] = defaultdict(float)
    judged: dict[str, list[bool]] = defaultdict(list)
    for trial in trials:
        part = "judged" if _decided_by(judge, trial) else trial.outcome
        masses[part] += 1 / (repeats[trial.case] * len(repeats))
        if part == "judged":
            judged[trial.case].append(trial.outcome == "pass")
    if not (judged and false_pass and false_fail):
        return UNKNOWN
    shares = Counter(sum(own) / len(own) for own in judged.values())
    _, spread = clustered_share(list(shares.items()), most=sum(map(len, judged.values())))
    passes = sum(sum(own) / repeats[case] for case, own in judged.items()) / len(repeats)
    seen = min(1.0, passes / masses["judged"])
    found = undo_errors(
        Bounded(seen, min(seen, spread[0]), max(seen, spread[1])), false_pass, false_fail
    )
    if found is None:
        return UNKNOWN
    value, low, high = (min(1.0, masses["pass"] + masses["judged"] * end) for end in found)
    return value, (low, min(1.0, high + masses["ungraded"]))


def _decided_by(judge: str, trial: Trial) -> bool:
    return (
        trial.outcome in ("pass", "fail")
        and any(grade.grader == judge for grade in trial.grades)
        and all(grade.status == "pass" for grade in trial.grades if grade.grader != judge)
    )


def _rate(rates: Agreement, name: str) -> Bounded | None:
    value, interval = getattr(rates, name), rates.intervals.get(name)
    return None if value is None or interval is None else Bounded(value, *interval)
