"""A suite's graders, built once: which of them a case gets, and the trial that they give."""

import contextlib
from collections.abc import Awaitable, Iterable
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.values import fingerprint
from goldgate.graders.case_check import check_case
from goldgate.graders.classes import add_classes, classifiers_among
from goldgate.graders.declared import metrics_of, refuse_shared_scores
from goldgate.graders.order import run_cheap_first, run_in_turn
from goldgate.graders.outcome import (
    add_gateway_findings,
    judge_escalation,
    outcome_of,
    skipped_graders,
    unjudged,
)
from goldgate.graders.references import References
from goldgate.graders.step import BoundGrader
from goldgate.graders.variants import grade_variants
from goldgate.records.case import Case
from goldgate.records.conduct import ToolStats
from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings
from goldgate.records.trace import OUR_FAILURES, Trace
from goldgate.records.trial import Trial

# Tells specs apart even where they hold functions or untyped text.
_spec_key = msgspec.json.Encoder(
    enc_hook=lambda value: {"\0": str(value) if isinstance(value, str) else id(value)}
).encode


class Grading:
    def __init__(
        self,
        specs: list[Any],
        *,
        root: Path,
        timeout: float,
        tools: dict[str, ToolSettings] | None = None,
        rules: Any = None,
        provided: dict[str, Any] | None = None,
    ) -> None:
        """`rules` are the suite's other settings that bear on outcomes, for the fingerprint."""
        self.references = References(root)
        self.tallies_conduct = True  # for the metrics of actions; no outcome depends on it
        self._tools = tools or {}
        self._provided = {"tools": self._tools} | (provided or {})  # set on each grader
        self._root = root
        self._timeout = timeout
        self._built: dict[object, tuple[Any, BoundGrader]] = {}
        self._has_costly = False  # among the suite's graders, or those of any case seen so far
        self._steps = self.build(specs)
        refuse_shared_scores(self._steps)
        self._classifiers = classifiers_among(self._steps)
        parts = [step.fingerprint for step in self._steps]
        self.fingerprint = fingerprint([*parts, rules] if rules else parts)

    def build(self, specs: Iterable[Any]) -> list[BoundGrader]:
        """A step for each entry of a `graders` list. Equal entries share one."""
        steps = []
        for index, spec in enumerate(specs):
            key = _spec_key(spec) if isinstance(spec, str | dict) else id(spec)
            if key in self._built and (kept := self._built[key][0]) is not spec and kept != spec:
                key = id(spec)  # dataclasses of two types can make the same JSON
            if key not in self._built:
                try:
                    step = BoundGrader(
                        spec, root=self._root, timeout=self._timeout, provided=self._provided
                    )
                except BadInput as error:
                    raise error.under("graders", index) from error.__cause__
                self._built[key] = spec, step  # the spec, so that no other object takes its id
                self._has_costly |= step.grader.costly
            steps.append(self._built[key][1])
        return steps

    def metrics(self) -> dict[str, float]:
        """Those that the graders add, with their highest values. Check the cases first."""
        return metrics_of(step for _, step in self._built.values())

    def check(self, case: Case) -> None:
        """Refuses a case that could pass with something that it expects unchecked."""
        own = self.build(case.graders) if case.graders else []
        steps = self._with_own(case, own)
        if own and self._has_costly:
            refuse_shared_scores(steps)
        if reference := case.reference:
            self.references.function(reference)
        check_case(case, steps, own)

    def case_hash(self, case: Case) -> str:
        parts = case.graded_parts()
        if case.graders:
            parts["graders"] = [step.fingerprint for step in self.build(case.graders)]
        if reference := case.reference:
            parts["expected"] = self.references.code_hash(reference)
        return fingerprint(parts)

    @property
    def judged(self) -> bool:
        """Whether grading may cost money."""
        return self._has_costly

    def steps_for(self, case: Case) -> list[BoundGrader]:
        """The suite's graders, then the case's own."""
        return self._steps + self.build(case.graders)

    def steps_that_apply(self, case: Case) -> list[BoundGrader]:
        steps = self._with_own(case, self.build(case.graders))
        return [step for step in steps if step.applies(case)]

    def _with_own(self, case: Case, own: list[BoundGrader]) -> list[BoundGrader]:
        if may_be_refused(case, own):  # so only the suite's guards have a say
            return [step for step in self._steps if step.role == "conduct"] + own
        return self._steps + own

    def reads_state(self, case: Case) -> bool:
        return any(step.grader.reads_state for step in self.steps_for(case))

    def describe(self) -> list[Any]:
        return [step.describe() for step in self._steps]

    def grade(self, case: Case, trace: Trace, repeat: int) -> Awaitable[Trial]:
        if trace.others or case.reference:
            return grade_variants(case, trace, repeat, self._grade_one)
        return self._grade_one(case, trace, repeat)

    async def _grade_one(self, case: Case, trace: Trace, repeat: int) -> Trial:
        steps, classifiers = self._steps, self._classifiers
        if case.graders:
            steps = self._with_own(case, self.build(case.graders))
            classifiers = classifiers_among(steps)
        conduct = None
        if trace.grades_before_masking is not None:
            from goldgate.graders.masked import adapt_step, check_question, recall_conduct

            test = self._hash_test(case)
            steps = [adapt_step(step, case, trace, test) for step in steps]
            classifiers = classifiers_among(steps)
            trace, conduct = check_question(case, trace), recall_conduct(trace, test)
        trial, due = unjudged(case, trace, repeat), steps
        if self.tallies_conduct and (case.actions is not None or trace.actions):
            trial.conduct = conduct or self._conduct(case, trace, steps)
        if trace.failure is not None:
            trial.outcome = "ungraded" if trace.failure in OUR_FAILURES else "error"
            trial.error = trace.error or f"the agent failed: {trace.failure}"
            steps = []
        elif case.escalate or trace.escalated:
            steps = await judge_escalation(trial, steps, case, trace)
        else:
            steps = [step for step in steps if step.applies(case)]
            if self._has_costly:
                steps, trial.grades = await run_cheap_first(steps, case, trace)
            else:
                trial.grades = await run_in_turn(steps, case, trace)
            trial.outcome = outcome_of(trial.grades)
        if classifiers:
            add_classes(trial, classifiers, steps, case, trace)
        if trace.violations or trace.gaps:
            add_gateway_findings(trial, trace)
        if trial.outcome != "pass" and len(steps) < len(due):
            trial.skipped = skipped_graders(case, due, ran=steps)
        return trial

    def mask(self, case: Case, trial: Trial, trace: Trace) -> Trace:
        """Masks the secrets in a trial's reasons, and returns its trace without secrets."""
        from goldgate.graders.masked import mask_trial

        return mask_trial(case, trial, trace, self.steps_that_apply(case), self._hash_test(case))

    def _hash_test(self, case: Case) -> str:
        tools = {name: (tool.risk, tool.free) for name, tool in self._tools.items()}
        return fingerprint([self.case_hash(case), tools])

    def _conduct(self, case: Case, trace: Trace, steps: list[BoundGrader]) -> ToolStats | None:
        from goldgate.graders.actions.conduct import conduct_of
        from goldgate.graders.actions.grader import Actions

        grader = next((s.grader for s in steps if isinstance(s.grader, Actions)), None)
        return conduct_of(case, trace, self._tools, grader)

    def close(self) -> None:
        for _, step in self._built.values():
            # Every grade is in by now, so a grader that fails to tidy up changes no result.
            with contextlib.suppress(Exception):
                step.grader.close()


def may_be_refused(case: Case, steps: Iterable[BoundGrader]) -> bool:
    """Whether the case only says what must not happen, as a kept attack does."""
    if case.expected is not None or case.actions or case.escalate:
        return False
    return any(step.grader.excuses_refusal() for step in steps)
