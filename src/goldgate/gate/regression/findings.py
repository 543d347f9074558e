"""What the comparison with the baseline found, as checks and figures."""

from collections.abc import Iterator
from typing import Literal

from goldgate.core.text import format_names, pluralize
from goldgate.gate.regression.capacity import fixed_size_calls, smallest_margin
from goldgate.gate.regression.cases import Suspect, can_confirm
from goldgate.gate.regression.sequencer import SequentialTest
from goldgate.metrics.catalog import percent
from goldgate.records.results import Check, Regression, Shift

_MORE_REPEATS = "Measure it again without --repeats: goldgate baseline"


class Findings:
    def __init__(self, gate: SequentialTest) -> None:
        self._gate = gate
        self._suspects = list(gate.suspects())
        self._rises = gate.rises() if gate.accuracy.decision == "pass" else []
        self._unpaired = sorted(set(range(len(gate.cases))).difference(gate.paired))
        self.paired = {gate.cases[position].id for position in gate.paired}
        self.figures = self._figures()

    def checks(self) -> Iterator[Check]:
        """Those that an earlier block left unexamined are left out."""
        gate = self._gate
        if gate.accuracy.decision or not gate.blocked:
            yield self._accuracy_check()
        if gate.accuracy.decision != "pass":
            return
        unseen = [
            gate.cases[position].id
            for position in self._unpaired
            if {trial.outcome for trial in gate.all_trials_of(position)} == {"ungraded"}
        ]
        if unseen and not gate.blocked:
            yield Check(
                "new_cases", "inconclusive", f"could not be graded: {format_names(unseen)}", unseen
            )
        others = [rise.check for rise in self._rises]
        if any(case.scores for case in gate.before):
            scores = [s for s in self._suspects if s.shift.score is not None]
            others.insert(0, _case_check("scores", scores, "no case's scores dropped"))
        if gate.settings.block_on_broken:
            broken = [s for s in self._suspects if s.shift.score is None]
            others.insert(0, _case_check("broken_cases", broken, "no case broke"))
        yield from (c for c in others if c.status != "inconclusive" or not gate.blocked)

    def warnings(self) -> Iterator[str]:
        gate = self._gate
        tested = [c.trials for c in gate.before if c.scores or gate.settings.block_on_broken]
        if tested and not can_confirm(min(tested), gate.case_tests.level):
            yield (
                "The baseline has too few repeats to confirm that a single case dropped. Make it "
                "again, without --repeats."
            )

    def _accuracy_check(self) -> Check:
        gate, found = self._gate, self.figures
        decision, margin = gate.accuracy.decision, _points(gate.settings.margin)
        if gate.too_small and decision != "block":
            return Check("regression", "inconclusive", gate.too_small)
        moved = "too few cases have run"
        if found.accuracy is not None and found.baseline_accuracy is not None:
            moved = f"accuracy went from {percent(found.baseline_accuracy)} to about "
            moved += percent(found.accuracy, 0)
        if decision == "pass":
            return Check("regression", "pass", f"{moved}; a drop of {margin} is ruled out")
        if decision == "block":
            broken = [shift.case for shift in found.broken]
            return Check("regression", "block", f"{moved}, lower than chance explains", broken)
        if decision == "inconclusive":
            why = f"the verdict depends on {pluralize(gate.accuracy.ungraded, 'ungraded trial')}"
        elif gate.exhausted:
            why = "the baseline's own noise leaves it open; make one with more repeats"
        else:
            why = f"a drop of {margin} is neither shown nor ruled out"
        if found.more_trials:
            why += f"; about {pluralize(found.more_trials, 'more trial')} would settle it"
        return Check("regression", "inconclusive", f"{moved}; {why}")

    def _figures(self) -> Regression:
        gate, settings, design = self._gate, self._gate.settings, self._gate.design
        trials = [gate.trials_of(position) for position in gate.paired]
        fixed = (gate.case_tests.fixed(index, own) for index, own in enumerate(trials))
        shifts = [suspect.shift for suspect in self._suspects if suspect.shift.trials]
        found = Regression(
            margin=settings.margin,
            false_block_rate=settings.false_block_rate,
            miss_rate=settings.miss_rate,
            cases=design.size,
            baseline_accuracy=design.accuracy,
            calls=gate.calls,
            baseline_calls=design.baseline_trials,
            fixed_size_calls=fixed_size_calls(design, settings),
            stopped_early=gate.blocked and not all(map(gate.all_trials_of, range(len(gate.cases)))),
            more_trials=self._more_trials(),
            smallest_margin=smallest_margin(design, gate.rates),
            broken=[shift for shift in shifts if shift.score is None],
            fixed=[shift for shift in fixed if shift],
            score_drops=[shift for shift in shifts if shift.score is not None],
            failed_goldens={gate.cases[p].id: self._diagnosis(p) for p in gate.failed_goldens},
        )
        if measured := gate.accuracy.difference():
            found.difference, found.interval = measured
            found.accuracy = min(1.0, max(0.0, design.accuracy + found.difference))
        return found

    def _more_trials(self) -> int | None:
        gate = self._gate
        if gate.blocked or gate.too_small or gate.exhausted:
            return None
        if gate.accuracy.decision is None:
            typical = (fixed_size_calls(gate.design, gate.settings) or 0) // 2
            first_round = gate.accuracy.seen < gate.design.size
            return max(gate.accuracy.trials_to_go(), (typical - gate.calls) * first_round)
        reruns = sum(s.wants - s.shift.trials for s in self._suspects if s.wants and s.blocks)
        rounds = max((rise.wants for rise in self._rises), default=0)
        return reruns + rounds // 2 * gate.design.size or None

    def _diagnosis(self, position: int) -> Literal["flaky", "broken", "not rerun"]:
        outcomes = [
            t.outcome for t in self._gate.all_trials_of(position) if t.outcome != "ungraded"
        ]
        return "flaky" if "pass" in outcomes else "broken" if len(outcomes) > 1 else "not rerun"


def _case_check(name: str, suspects: list[Suspect], all_well: str) -> Check:
    if confirmed := [suspect.shift for suspect in suspects if suspect.shift.confirmed]:
        return Check(name, "block", f"reruns confirm: {_told(confirmed)}", _ids(confirmed))
    if waiting := [suspect.shift for suspect in suspects if suspect.wants]:
        reason = f"it takes reruns to rule out noise in: {_told(waiting)}"
        return Check(name, "inconclusive", reason, _ids(waiting))
    if blind := [suspect.shift for suspect in suspects if suspect.unmeasured]:
        reason = f"too many trials were ungraded or gave no score to judge: {_told(blind)}"
        return Check(name, "inconclusive", reason, _ids(blind))
    if stark := [suspect.shift for suspect in suspects if suspect.unprovable]:
        reason = f"the baseline has too few repeats to confirm: {_told(stark)}. {_MORE_REPEATS}"
        return Check(name, "inconclusive", reason, _ids(stark))
    if unproven := [suspect.shift for suspect in suspects]:
        return Check(name, "pass", f"reruns cannot tell these from noise: {_told(unproven)}")
    return Check(name, "pass", all_well)


def _told(shifts: list[Shift]) -> str:
    def moved(shift: Shift) -> str:
        after = f"{shift.after:.2g}" if shift.trials else "unknown"
        return f"{shift.case} {shift.score or 'pass rate'} {shift.before:.2g} to {after}"

    return format_names([moved(shift) for shift in shifts])


def _ids(shifts: list[Shift]) -> list[str]:
    return list(dict.fromkeys(shift.case for shift in shifts))


def _points(share: float) -> str:
    return f"{share * 100:.3g} point{'' if share == 0.01 else 's'}"
