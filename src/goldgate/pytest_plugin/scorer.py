"""Turns a run's trials into the results of tests, each as soon as it is certain."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable

from goldgate.core.text import pluralize, preview
from goldgate.gate.decide import check_pass_rates
from goldgate.gate.tolerance import ToleranceTracker
from goldgate.metrics.measure import positive_label
from goldgate.pytest_plugin.messages import GATE, Order, Result
from goldgate.records.case import Case
from goldgate.records.results import Results
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.report.junit import PASSED, SKIPPED, case_test
from goldgate.report.layout import safe
from goldgate.report.summary import headline, why_not_passed
from goldgate.suite.config import SuiteConfig

LONGEST_LINE = 1000


class Scorer:
    """It is the run's `Progress`, which is how it learns whether the trials are fixed."""

    def __init__(self, config: SuiteConfig, order: Order, tell: Callable[[Result], None]) -> None:
        self._config, self._order, self._tell = config, order, tell
        self._untold = {case: test for test, case in order.tests.items() if case is not None}
        every = config.cases().cases
        # The gate alone needs every case.
        self._cases = {c.id: c for c in every if c.id in self._untold or not self._untold}
        self.gated = GATE in order.tests
        self.whole = len(self._cases) == len(every)
        self._tolerance = ToleranceTracker(
            config.settings.gate,
            every,
            whole=self.whole and self.gated,
            positive=positive_label(config.settings.positive_class),
        )
        # With no gate among the tests, the last case waits for the run's end in its place.
        self._held = None if self.gated else next(reversed(self._untold))
        self._trials: dict[str, list[Trial]] = defaultdict(list)
        self._got: dict[str, str] = {}
        self._failing: set[str] = set()
        self._due: dict[str, int] = {}
        self._left: int | None = None
        self._failures_told = 0

    def start(self, total: int, done: Counter[str], open_ended: bool = False) -> None:
        repeats = self._order.repeats or self._config.settings.repeats or 1
        due = {case.id: max(repeats, case.fewest_trials) for case in self._cases.values()}
        if not (open_ended or self._config.is_recording) and sum(due.values()) == total:
            self._due = due
        self._left = None if open_ended else total

    def advance(self, trial: Trial) -> None:
        if self._left:
            self._left -= 1

    def note(self, text: str) -> None:
        print(safe(text, LONGEST_LINE))

    def close(self) -> None:
        pass

    def observe(self, case: Case, trial: Trial, trace: Trace) -> None:
        was_certain = self._tolerance.none_tolerated
        self._tolerance.observe(case, trial, self._due.get(case.id))
        if case.id in self._untold:
            self._trials[case.id].append(trial)
            if trial.outcome != "pass" and trace.failure is None:
                self._got.setdefault(case.id, preview(trace.output, LONGEST_LINE))
            if trial.outcome != "pass" and self._falls_short(case.id, so_far=True):
                self._failing.add(case.id)
        now_certain = self._tolerance.none_tolerated and not was_certain
        for name in list(self._trials) if now_certain else [case.id]:
            self._tell_if_certain(name)

    @property
    def enough_failed(self) -> bool:
        """For pytest to stop, with trials still to be saved by stopping too."""
        most = self._order.most_failures
        certain = self._tolerance.none_tolerated
        return certain and 0 < most <= len(self._failing) and self._left != 0

    def stop(self) -> str:
        """Reports the tests of a run that is cut short, and says why it was."""
        why = (
            f"stopped after {pluralize(len(self._failing), 'failing case')}, so there is no verdict"
        )
        for case, test in list(self._untold.items()):
            if case in self._failing:
                self._tell_case(case, tolerant=False)
            else:
                self._tell(Result(test, "skipped", "the run was stopped before this case ended"))
        if self.gated:
            self._tell(Result(GATE, "failed", f"The run {why}."))
        return why

    def finish(self, results: Results) -> None:
        passed = results.verdict.decision in ("pass", "none")
        tolerant = passed and self.gated and self.whole
        for case in [case for case in self._untold if case != self._held]:
            self._tell_case(case, tolerant=tolerant)
        seconds = results.seconds or 0
        if self._held is not None:
            last = self._result(self._held, tolerant=False)
            if not passed and not self._failures_told and last.outcome != "failed":
                last.outcome, last.text = "failed", why_not_passed(results)
            self._tell(last)
        elif not passed:
            self._tell(Result(GATE, "failed", why_not_passed(results), seconds))
        elif results.verdict.gated:
            self._tell(Result(GATE, "passed", seconds=seconds))
        else:
            why = safe(headline(results.verdict)[1], LONGEST_LINE)
            self._tell(Result(GATE, "skipped", why, seconds))

    def _tell_if_certain(self, case: str) -> None:
        trials = self._trials.get(case)
        if not trials or len(trials) != self._due.get(case) or case == self._held:
            return
        if self._tolerance.none_tolerated or not self._falls_short(case):
            self._tell_case(case, tolerant=False)

    def _falls_short(self, name: str, *, so_far: bool = False) -> bool:
        """Of the case's own standard. `so_far`: whatever its other trials may bring."""
        case, trials = self._cases[name], self._trials[name]
        if case.min_pass_rate is None:
            return any(trial.outcome != "pass" for trial in trials)
        if so_far and len(trials) != self._due.get(name):
            return False
        return next(check_pass_rates([case], [t for t in trials if not t.rerun])).status != "pass"

    def _tell_case(self, case: str, *, tolerant: bool) -> None:
        result = self._result(case, tolerant=tolerant)
        self._failures_told += result.outcome == "failed"
        del self._untold[case], self._trials[case]
        self._tell(result)

    def _result(self, case: str, *, tolerant: bool) -> Result:
        name, test = self._untold[case], case_test(case, self._trials[case])
        seconds, message = test.seconds or 0, safe(test.message, LONGEST_LINE)
        if test.status == SKIPPED:
            return Result(name, "skipped", message)
        if test.status == PASSED:
            return Result(name, "passed", seconds=seconds)
        if not self._falls_short(case):
            return Result(name, "xfailed", f"within its min_pass_rate: {message}", seconds)
        if tolerant:
            return Result(name, "xfailed", f"tolerated by the gate: {message}", seconds)
        lines = [safe(line, LONGEST_LINE) for line in [*test.details, *self._facts(case)]]
        return Result(name, "failed", "\n".join(lines).removeprefix("fail: "), seconds)

    def _facts(self, name: str) -> list[str]:
        case = self._cases[name]
        expected = None if case.expected is None else preview(case.expected, LONGEST_LINE)
        node_id = f"{os.path.relpath(self._order.file)}::{self._untold[name]}"
        facts = {
            "input": None if case.input is None else preview(case.input, 200),
            "expected": "an escalation" if case.escalate else expected,
            "got": self._got.get(name),
            "golden": "must always pass" if case.golden is True else case.golden,
            "rerun": shlex.join(["pytest", node_id]),
        }
        return [f"{label:<9}{fact}" for label, fact in facts.items() if fact]
