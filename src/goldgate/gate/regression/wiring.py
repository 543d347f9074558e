"""Sets the regression gate up for a run. Only a run with a baseline imports the rest of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from goldgate.metrics.catalog import repeats_in
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.settings import GateSettings, RegressionSettings
from goldgate.records.trial import Trial

if TYPE_CHECKING:
    from goldgate.gate.regression.findings import RegressionFindings
    from goldgate.gate.regression.sequencer import SequentialTest


def fewest_rounds(gate: GateSettings, repeats: int) -> int:
    """Where the gate chooses the trials, `repeats` is the fewest that a case gets."""
    names = [name for limits in (gate, *gate.slices.values()) for name in limits.min | limits.max]
    return max([repeats, *(repeats_in(name) or 1 for name in names)])  # pass^K takes K


def fixed_rounds(settings: RegressionSettings, baseline: Baseline) -> int:
    """The repeats with which one look, at the end, has the gate's error rates."""
    from goldgate.gate.regression.capacity import fixed_size_calls
    from goldgate.gate.regression.design import Design

    design = Design([(c.passed, c.trials) for c in baseline.cases.values()], settings.margin)
    return (fixed_size_calls(design, settings) or design.size) // design.size


def sequential_test(
    gate: GateSettings,
    cases: Sequence[Case],
    hashes: Sequence[str],
    baseline: Baseline,
    *,
    rounds: int,
    seed: int | None,
) -> "SequentialTest | None":
    """Return the test against the baseline, or None if the gate has none or no case is paired."""
    from goldgate.gate.regression.sequencer import SequentialTest, paired_positions

    paired = paired_positions(cases, hashes, baseline)
    if gate.regression is None or not paired:
        return None
    return SequentialTest(cases, paired, baseline, gate.regression, rounds=rounds, seed=seed)


def findings_of(
    gate: "SequentialTest", trials: Sequence[Trial], *, once: bool
) -> "RegressionFindings":
    from goldgate.gate.regression.findings import RegressionFindings

    positions = {case.id: position for position, case in enumerate(gate.cases)}
    for trial in trials:
        gate.observe(positions[trial.case], trial)
    if once:
        gate.look_once()
    return RegressionFindings(gate)
