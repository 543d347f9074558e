"""Wires a run to the regression gate, which only runs that have a baseline import."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from goldgate.metrics.catalog import repeats_in
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.run import RunRecord
from goldgate.records.settings import GateSettings
from goldgate.records.shapes import convert
from goldgate.records.trial import Trial

if TYPE_CHECKING:
    from goldgate.gate.regression.findings import Findings
    from goldgate.gate.regression.sequencer import Sequencer


def rounds_of(record: RunRecord) -> int:
    """Where the gate chooses the trials, `repeats` is the fewest that a case gets."""
    gate = convert(record.settings.get("gate", {}), GateSettings)
    names = [name for limits in (gate, *gate.slices.values()) for name in limits.min | limits.max]
    asked = int(record.repeats or record.settings.get("repeats") or 1)
    return max([asked, *(repeats_in(name) or 1 for name in names)])  # pass^K takes K


def sequencer_for(
    record: RunRecord, cases: Sequence[Case], hashes: Sequence[str], baseline: Baseline
) -> "Sequencer | None":
    from goldgate.gate.regression.sequencer import Sequencer, paired_positions

    settings = convert(record.settings.get("gate", {}), GateSettings).regression
    paired = paired_positions(cases, hashes, baseline)
    if settings is None or not paired:
        return None
    return Sequencer(cases, paired, baseline, settings, rounds=rounds_of(record), seed=record.seed)


def findings_of(gate: "Sequencer", trials: Sequence[Trial], *, once: bool) -> "Findings":
    from goldgate.gate.regression.findings import Findings

    positions = {case.id: position for position, case in enumerate(gate.cases)}
    for trial in trials:
        gate.observe(positions[trial.case], trial)
    if once:
        gate.look_once()
    return Findings(gate)
