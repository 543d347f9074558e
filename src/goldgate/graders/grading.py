"""Runs a suite's graders on a trace, and decides the trial's outcome."""

import contextlib
from collections.abc import Awaitable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from goldgate.graders.answer import AnswerGrader
from goldgate.graders.equals import Classifier
from goldgate.graders.order import run_cheap_first, run_in_turn
from goldgate.graders.references import References
from goldgate.graders.step import Step
from goldgate.graders.variants import grade_variants
from goldgate.records.case import Case
from goldgate.records.conduct import Conduct
from goldgate.records.errors import BadInput
from goldgate.records.labels import label_of
from goldgate.records.secrets import redact
from goldgate.records.text import preview, shorten
from goldgate.records.tools import ToolSettings
from goldgate.records.trace import OUR_FAILURES, Trace, Usage
from goldgate.records.trial import ESCALATED, NO_ANSWER, Grade, Outcome, Trial
from goldgate.records.values import fingerprint

_ESCALATE = "escalate"
_RIGHTLY_ESCALATED = Grade("pass", 1.0, grader=_ESCALATE)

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
        self._built: dict[object, tuple[Any, Step]] = {}
        self._has_costly = False  # among the suite's graders, or those of any case seen so far
        self._steps = self._build(specs)
        self._refuse_shared_scores(self._steps)
        self._classifiers = _classifiers(self._steps)
        self.fingerprint = fingerprint(
            [step.fingerprint for step in self._steps] + [rules] * bool(rules)
        )

    def _build(self, specs: Iterable[Any]) -> list[Step]:
        steps = []
        for index, spec in enumerate(specs):
            key = _spec_key(spec) if isinstance(spec, str | dict) else id(spec)
            if key not in self._built:
                try:
                    # The spec is kept so that no other object takes its id.
                    self._built[key] = (
                        spec,
                        Step(spec, root=self._root, timeout=self._timeout, provided=self._provided),
                    )
                except BadInput as error:
                    raise error.under("graders", index) from error.__cause__
                self._take_in(self._built[key][1])
            steps.append(self._built[key][1])
        return steps

    def _take_in(self, step: Step) -> None:
        if step.grader.costly:
            from goldgate.graders.judges.panel import Panel

            self._has_costly = True
            if isinstance(step.grader, Panel):  # a moved server is the same judge
                step.fingerprint = fingerprint(step.grader.identity())

    def _refuse_shared_scores(self, steps: list[Step]) -> None:
        if self._has_costly:
            from goldgate.graders.judges.declared import refuse_shared_scores

            refuse_shared_scores(steps)

    def metrics(self) -> dict[str, float]:
        """Those that the graders add, with their highest values. Check the cases first."""
        from goldgate.graders.judges.declared import metrics_of

        return metrics_of(step for _, step in self._built.values())

    def check(self, case: Case) -> None:
        """Refuses a case that could pass without its answer having been looked at."""
        own = self._build(case.graders) if case.graders else []
        specific = case.escalate or bool(own)
        steps, idle, reference = self._with_own(case, own), None, case.reference
        if own:
            self._refuse_shared_scores(steps)
        if reference:
            self.references.function(reference)
        for step in steps:
            if case.escalate and step.role == "answer":
                continue
            if step.applies(case):
                if not (reference and step.needs == "expected"):  # its value is not known yet
                    step.check(case)
                specific |= step.needs is not None
                specific |= step.kind == "actions" and case.actions is not None
            elif step in own:
                raise _nothing_to_go_on(step).under("graders", own.index(step))
            else:
                idle = idle or step
        if case.escalate:
            return
        if idle and not specific:
            raise _nothing_to_go_on(idle)
        if not steps or (case.expected is not None and all(map(_ignores_expected, steps))):
            raise BadInput(
                "nothing grades this case" + ("'s `expected`" if steps else ""),
                remedy="Add `graders: [equals]`, or another grader, to the suite or to the case.",
            )

    def case_hash(self, case: Case) -> str:
        parts = case.graded_parts()
        if case.graders:
            parts["graders"] = [step.fingerprint for step in self._build(case.graders)]
        if reference := case.reference:
            parts["expected"] = self.references.code_hash(reference)
        return fingerprint(parts)

    @property
    def judged(self) -> bool:
        """Whether grading may cost money."""
        return any(step.grader.costly for _, step in self._built.values())

    def steps_for(self, case: Case) -> list[Step]:
        """The suite's graders, then the case's own."""
        return self._steps + self._build(case.graders)

    def steps_that_apply(self, case: Case) -> list[Step]:
        steps = self._with_own(case, self._build(case.graders))
        return [step for step in steps if step.applies(case)]

    def _with_own(self, case: Case, own: list[Step]) -> list[Step]:
        if may_be_refused(case, own):  # so only the suite's guards have a say
            return [step for step in self._steps if step.role == "conduct"] + own
        return self._steps + own

    def sees_actions(self, case: Case) -> bool:
        """False if no grader could possibly hold the case's expected actions against the agent."""
        steps = self.steps_for(case)
        return any(step.kind == "actions" or step.role in ("trial", "verdict") for step in steps)

    def reads_state(self, case: Case) -> bool:
        return any(step.grader.reads_state for step in self.steps_for(case))

    def estimates(self, case: Case) -> list[Usage]:
        """Roughly what each judge takes for one trial of the case. It makes no call."""
        steps = [] if case.escalate else self.steps_that_apply(case)
        return [
            estimate(case, None)
            for step in steps
            if (estimate := getattr(step.grader, "estimate", None))
        ] * max(1, len(case.fixtures or ()))

    def describe(self) -> list[Any]:
        return [step.describe() for step in self._steps]

    def grade(self, case: Case, trace: Trace, repeat: int) -> Awaitable[Trial]:
        if trace.others or case.reference:
            return self._grade_variants(case, trace, repeat)
        return self._grade_one(case, trace, repeat)

    async def _grade_variants(self, case: Case, trace: Trace, repeat: int) -> Trial:
        """One variant's grades are kept, but all of them were paid for."""
        spent: list[Grade] = []

        async def grade(case: Case, trace: Trace, repeat: int) -> Trial:
            trial = await self._grade_one(case, trace, repeat)
            spent.extend(grade for grade in trial.grades if grade.usage)
            return trial

        trial = await grade_variants(case, trace, repeat, grade)
        if spent:
            from goldgate.graders.judges.poll import with_all_usage

            trial.grades = with_all_usage(trial.grades, spent)
        return trial

    async def _grade_one(self, case: Case, trace: Trace, repeat: int) -> Trial:
        steps, classifiers = self._steps, self._classifiers
        if case.graders:
            steps = self._with_own(case, self._build(case.graders))
            classifiers = _classifiers(steps)
        trial = _unjudged(case, trace, repeat)
        if self.tallies_conduct and (case.actions is not None or trace.actions):
            trial.conduct = self._conduct(case, trace, steps)
        if trace.failure is not None:
            trial.outcome = "ungraded" if trace.failure in OUR_FAILURES else "error"
            trial.error = trace.error or f"the agent failed: {trace.failure}"
            steps = []
        elif case.escalate or trace.escalated:
            steps = await _judge_escalation(trial, steps, case, trace)
        else:
            steps = [step for step in steps if step.applies(case)]
            if self._has_costly:
                steps, trial.grades = await run_cheap_first(steps, case, trace)
            else:
                trial.grades = await run_in_turn(steps, case, trace)
            trial.outcome = _outcome(trial.grades)
        if classifiers:
            _add_labels(trial, classifiers, steps, case, trace)
        if trace.violations or trace.gaps:
            _add_gateway_findings(trial, trace)
        return trial

    def _conduct(self, case: Case, trace: Trace, steps: list[Step]) -> Conduct | None:
        from goldgate.graders.actions.conduct import conduct_of
        from goldgate.graders.actions.grader import Actions

        grader = next((s.grader for s in steps if isinstance(s.grader, Actions)), None)
        return conduct_of(case, trace, self._tools, grader)

    def close(self) -> None:
        for _, step in self._built.values():
            # Every grade is in by now, so a grader that fails to tidy up changes no result.
            with contextlib.suppress(Exception):
                step.grader.close()


def may_be_refused(case: Case, steps: Iterable[Step]) -> bool:
    """Whether the case only says what must not happen, as a kept attack does."""
    if case.expected is not None or case.actions or case.escalate:
        return False
    return any(getattr(step.grader, "allow_refusal", False) for step in steps)


def _ignores_expected(step: Step) -> bool:
    """A guard, a check of what was done, or an answer grader that holds its own expectation."""
    if step.kind in ("actions", "audit", "state"):
        return True
    return step.needs is None and (step.role == "conduct" or isinstance(step.grader, AnswerGrader))


def _nothing_to_go_on(step: Step) -> BadInput:
    return BadInput(
        f"the case has no `{step.needs}`, so '{step.name}' has nothing to grade it against",
        remedy=f"Add `{step.needs}`, `escalate: true`, or graders that hold their own expectation.",
    )


def _add_gateway_findings(trial: Trial, trace: Trace) -> None:
    """After a gap the agent was in a world that we broke, so even its failure is not held against
    it. A violation stands whatever else happened."""
    reason = shorten(redact("; ".join(dict.fromkeys(trace.violations or trace.gaps or ()))), 2000)
    if trace.violations:
        trial.grades += (Grade("fail", 0.0, reason, "gateway"),)
        trial.outcome = "error" if trial.outcome == "error" else "fail"
    else:
        trial.grades += (Grade("ungraded", None, reason, "gateway"),)
        trial.outcome, trial.error = "ungraded", trial.error and f"{reason}; then {trial.error}"


def _unjudged(case: Case, trace: Trace, repeat: int) -> Trial:
    trial = Trial(case.id, repeat, "ungraded", (), trace.seconds)
    trial.escalated = trace.escalated
    trial.incident = trace.incident
    if trace.usage is not None:
        trial.tokens, trial.cost = trace.usage.total_tokens, trace.usage.cost
    if trace.messages is not None:
        trial.messages = len(trace.messages)
    return trial


def _outcome(grades: Sequence[Grade]) -> Outcome:
    outcome: Outcome = "pass" if grades else "ungraded"
    for grade in grades:
        if grade.status == "fail":
            return "fail"
        if grade.status != "pass":
            outcome = "ungraded"
    return outcome


async def _judge_escalation(
    trial: Trial, steps: list[Step], case: Case, trace: Trace
) -> list[Step]:
    """Grades a trial in which an escalation was due or was made. Returns the steps that ran."""
    steps = [step for step in steps if step.role != "answer" and step.applies(case)]
    if case.escalate:
        grade = _RIGHTLY_ESCALATED
        if not trace.escalated:
            reason = f"expected an escalation, got the answer {preview(trace.output)}"
            grade = Grade("fail", 0.0, redact(reason), _ESCALATE)
        steps, grades = await run_cheap_first(steps, case, trace, lost=not trace.escalated)
        trial.grades = (*grades, grade)
        trial.outcome = _outcome(trial.grades)
        return steps

    verdicts = [step for step in steps if step.role == "verdict"]
    verdicts, grades = await run_cheap_first(verdicts, case, trace)
    excused = _outcome(grades) == "pass"
    rest = [step for step in steps if step.role == "conduct" or (excused and step.role == "trial")]
    rest, others = await run_cheap_first(rest, case, trace)
    if excused:
        trial.grades = grades + others
        trial.outcome = _outcome(trial.grades)
    else:
        why = f": {shorten(trace.escalation_reason, 200)}" if trace.escalation_reason else ""
        grade = Grade(
            "fail", 0.0, redact(f"escalated where an answer was expected{why}"), _ESCALATE
        )
        trial.grades = (*grades, *others, grade)
        trial.outcome = "fail" if _outcome(others) == "fail" else "abstain"
    return verdicts + rest


def _classifiers(steps: list[Step]) -> list[tuple[Step, Classifier]]:
    """Those that read the case come first: a fixed list of choices says nothing of its class."""
    found = [(step, step.grader) for step in steps if isinstance(step.grader, Classifier)]
    return sorted(found, key=lambda pair: pair[0].needs is None)


def _add_labels(
    trial: Trial,
    classifiers: list[tuple[Step, Classifier]],
    ran: list[Step],
    case: Case,
    trace: Trace,
) -> None:
    step, grader = classifiers[0]
    if case.escalate:
        trial.expected = ESCALATED
    else:
        for step, grader in classifiers:  # noqa: B007 (the one found is used below)
            if step.applies(case):
                break
        else:
            return
        try:
            trial.expected = label_of(grader.expected_class(case))
        except BadInput:  # the case was never checked, and its grade says what is wrong
            return
    if trace.failure is not None:
        trial.answered = NO_ANSWER
    elif trace.escalated:
        trial.answered = ESCALATED
    elif step in ran and trial.grades[ran.index(step)].status == "pass":
        trial.answered = trial.expected
    else:
        trial.answered = grader.wrong_label(trace, trial.expected)
