"""Tells, while a run goes on, when a failing case can no longer be one that the gate tolerates."""

from collections.abc import Sequence

from goldgate.gate.tolerance import uncounted
from goldgate.records.case import Case
from goldgate.records.settings import GateSettings
from goldgate.records.trial import Trial


class Certainty:
    """It may learn that late, and is never wrong: the verdict itself is the gate's alone."""

    def __init__(
        self,
        gate: GateSettings | None,
        cases: Sequence[Case],
        *,
        whole: bool,
        positive: str | None = None,
    ) -> None:
        self._positive = positive
        self._gate = gate = gate or GateSettings()
        self.none_tolerated = not whole
        self._cases = len(cases)
        # How much more of the suite may end in these outcomes.
        self._room = {
            ("fail", "abstain", "error", "ungraded"): 1 - gate.min.get("accuracy", 0),
            ("fail",): gate.max.get("false_positive_rate", 1),
            ("error",): gate.max.get("error_rate", 1),
        }

    def observe(self, case: Case, trial: Trial, trials: int | None) -> None:
        """`trials` is how many the case gets in all, if that is known."""
        if trial.outcome == "pass":
            return
        if case.min_pass_rate is None and (case.golden or self._is_uncounted(case, trial)):
            self.none_tolerated = True
        for outcomes in self._room:
            if trials and trial.outcome in outcomes:
                self._room[outcomes] -= 1 / (trials * self._cases)
                self.none_tolerated |= self._room[outcomes] < -1e-6

    def _is_uncounted(self, case: Case, trial: Trial) -> bool:
        if self._gate.regression:  # it may count the case, which only the baseline can tell
            return False
        return bool(uncounted(self._gate, [case], [trial], self._positive))
