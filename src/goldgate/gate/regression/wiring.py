"""Sets the regression gate up for a run. Only a run with a baseline imports the rest of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from goldgate.core.shapes import convert
from goldgate.metrics.catalog import repeats_in
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.run import RunRecord
from goldgate.records.settings import GateSettings, RegressionSettings
from goldgate.records.trial import Trial

if TYPE_CHECKING:
    from goldgate.gate.regression.findings import RegressionFindings
    from goldgate.gate.regression.sequencer import SequentialTest


def rounds_of(record: RunRecord) -> int:
    gate = convert(record.settings.get("gate", {}), GateSettings)
    return fewest_rounds(gate, int(record.repeats or record.settings.get("repeats") or 1))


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


def sequencer_for(
    record: RunRecord, cases: Sequence[Case], hashes: Sequence[str], baseline: Baseline
) -> "SequentialTest | None":
    from goldgate.gate.regression.sequencer import SequentialTest, paired_positions

    settings = convert(record.settings.get("gate", {}), GateSettings).regression
    paired = paired_positions(cases, hashes, baseline)
    if settings is None or not paired:
        return None
    return SequentialTest(
        cases, paired, baseline, settings, rounds=rounds_of(record), seed=record.seed
    )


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
