"""Puts one case to the ideal agent and to each stand-in."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from goldgate.core.text import preview, shorten
from goldgate.graders.answer import MISSING, pick
from goldgate.graders.bound import BoundGrader
from goldgate.graders.grading import Grading, may_be_refused
from goldgate.graders.ideal_answer import IdealAnswer, build_ideal_answer, list_fields
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade, Trial, encode_canonical
from goldgate.selftest.answers import amounts_to, typed, words_of
from goldgate.selftest.moves import Moves
from goldgate.selftest.records import Finding
from goldgate.selftest.rehearsal import Rehearsal, Take, answered, calls_are_certain
from goldgate.selftest.stand_ins import Script, scripts

Fate = Literal["passed_wrongly", "ungraded", "passed_rightly", "caught", "skipped"]
_WORST_FIRST: tuple[Fate, ...] = ("passed_wrongly", "ungraded", "passed_rightly", "caught")
_NO_ANSWER = "the case does not spell out an answer"


class Showing(NamedTuple):
    """How a stand-in did on a case."""

    fate: Fate
    trial: Trial
    reason: str = ""


class Commonest(NamedTuple):
    answer: Any
    telling: frozenset[str]  # the graded fields whose right values differ from case to case


class Examination:
    def __init__(
        self, case: Case, moves: Moves | None, grading: Grading, rehearsal: Rehearsal
    ) -> None:
        self.case, self._moves = case, moves
        self._grading, self._rehearsal = grading, rehearsal
        self._steps = grading.applicable_graders(case)
        self._graders = [step.grader for step in self._steps]
        self._takes: dict[int, Take] = {}
        self._excused: set[str] = set()  # graders of an answer that could not be built
        self._objectors: set[str] = set()  # graders that fail even the ideal agent
        self._told_by_fields = False
        self.may_be_refused = may_be_refused(case, self._steps)
        self.fields = list_fields(self._graders)
        self.ideals: list[IdealAnswer] = []  # by fixture
        self.findings: list[Finding] = []
        self.showings: dict[str, Showing] = {}

    def most_judge_calls(self) -> int:
        """An upper bound: a trial that a cheaper grader fails never reaches a judge."""
        each = sum(step.grader.most_model_calls() for step in self._steps)
        if self.case.escalate or not each:
            return 0
        tries = scripts(self.case, self._graders, self._moves, None)
        del tries["escalate"]
        spellings = 1 + (
            encode_canonical(typed(self.case.expected)) != encode_canonical(self.case.expected)
        )
        trials = spellings + sum(map(len, tries.values()))
        return each * trials * max(1, len(self.case.fixtures or ()))

    async def prepare(self) -> None:
        """Works out the right answers, from which the suite's commonest is then taken."""
        self.ideals = [self._ideal(trace) for trace in (await self._take(())).traces]

    async def run(self, commonest: Commonest) -> None:
        flawless = await self._check_ideal()
        self._told_by_fields = not commonest.telling.isdisjoint(self.fields)
        for name, tries in scripts(self.case, self._graders, self._moves, commonest.answer).items():
            showings = [showing for script in tries if (showing := await self._try(name, script))]
            self.showings[name] = showing = min(
                showings,
                key=lambda each: _WORST_FIRST.index(each.fate),
                default=Showing("skipped", flawless),
            )
            if showing.fate == "passed_wrongly":
                self.findings.append(Finding("wrong_pass", self.case.id, showing.reason, name))
            elif showing.fate == "ungraded":
                self.findings.append(Finding("ungraded", self.case.id, showing.reason, name))
        self._takes.clear()

    async def _take(self, moves: Moves) -> Take:
        if moves and moves is not self._moves:  # spoilt ones are played once
            return await self._rehearsal.play(self.case, moves)
        if (key := len(moves)) not in self._takes:
            self._takes[key] = await self._rehearsal.play(self.case, moves)
        return self._takes[key]

    def _expected(self, trace: Trace) -> Any:
        if self.case.reference:
            return trace.references[-1] if trace.references else None
        return self.case.expected

    def _ideal(self, trace: Trace) -> IdealAnswer:
        if self.case.reference and not self.case.escalate:
            return build_ideal_answer(
                self._graders, replace(self.case, expected=self._expected(trace))
            )
        return self._fixed_ideal

    @cached_property
    def _fixed_ideal(self) -> IdealAnswer:
        return IdealAnswer() if self.case.escalate else build_ideal_answer(self._graders, self.case)

    async def _grade(self, script: Script) -> tuple[Take, Trace, Trial]:
        take = await self._take(script.moves)
        outputs = [script.say(self._ideal(trace).value) for trace in take.traces]
        trace = answered(self.case, take, outputs, script.escalates)
        return take, trace, await self._grading.grade(self.case, trace, 0)

    async def _check_ideal(self) -> Trial:
        """Returns the trial of an agent that gets this case right."""
        case = self.case
        script = Script(lambda ideal: ideal, self._moves or (), case.escalate)
        take, trace, trial = await self._grade(script)
        if trial.outcome != "pass" and encode_canonical(typed(trace.output)) != encode_canonical(
            trace.output
        ):
            other = (await self._grade(script._replace(say=typed)))[2]
            trial = other if other.outcome == "pass" else trial
        if trial.outcome == "pass":
            said = case.escalate or self.may_be_refused or case.actions is not None
            if not (said or self.ideals[0].built):
                self.findings.append(Finding("not_checked", case.id, _NO_ANSWER))
            return trial
        self._objectors = {grade.grader for grade in trial.grades if _failed(grade)}
        found = list(self._faults_of_ideal(take, trial))
        gravest = ("expected_fails", "ungraded", "not_checked")
        self.findings.append(min(found, key=lambda each: gravest.index(each.kind)))
        return replace(
            trial, outcome="pass", grades=(), error=None, conduct=None, answered=trial.expected
        )

    def _faults_of_ideal(self, take: Take, trial: Trial) -> Iterator[Finding]:
        name, steps = self.case.id, {step.name: step for step in self._steps}
        faults = [grade for grade in trial.grades if grade.status != "pass"]
        if not faults:
            yield Finding("ungraded", name, shorten(trial.reason or "no grader applies", 400))
        for grade in faults:
            step, told = steps.get(grade.grader), shorten(f"{grade.grader}: {grade.reason}", 400)
            if grade.status == "ungraded":
                ours = step is not None and step.grader.costly
                yield Finding("ungraded" if ours else "not_checked", name, told)
            elif doubt := self._doubt(step, take):
                if step and step.role == "answer":
                    self._excused.add(step.name)
                yield Finding("not_checked", name, doubt)
            else:
                yield Finding("expected_fails", name, told)

    def _doubt(self, step: BoundGrader | None, take: Take) -> str | None:
        """Why this grader's objection may be to our ideal agent, and not to the case."""
        case, ideal = self.case, self.ideals[0]
        about_answer = None
        if not (ideal.built or case.escalate):
            about_answer = _NO_ANSWER
        elif ideal.keywords and not (step and step.grader.expects == "keywords"):
            about_answer = "the case gives keywords, not a whole answer"
        if step and step.role == "answer":
            return about_answer
        if self._moves is None:
            return "a matcher in `actions` does not say what would satisfy it"
        guess = take.guesses[0] if take.guesses else None
        if step is None or step.grader.checks_calls:  # no step: the gateway's finding
            if step and step.grader.needs_unlisted_call(case):
                return "`before` asks for a call that the case does not list"
            return None if calls_are_certain(take) else guess
        unlisted = "the case does not list the actions to take" if case.actions is None else None
        if step.grader.checks_effects:
            return unlisted or guess
        return about_answer or guess or (unlisted if self._rehearsal.has_world else None)

    async def _try(self, name: str, script: Script) -> Showing | None:
        """None if its failure shows nothing, since it would have failed without its fault too."""
        _, trace, trial = await self._grade(script)
        if name in ("repeat", "alter") and self._objectors and trial.error is None:
            trial = _without(trial, self._excused) if self._excused else trial
            against = {grade.grader for grade in trial.grades if _failed(grade)}
            if against and against <= self._objectors:
                return None
        if trial.outcome == "ungraded" and any(map(_failed, trial.grades)):
            trial.outcome = "fail"  # as when a wrong amount is also missing from a cassette
        if trial.outcome == "ungraded":
            return Showing("ungraded", trial, shorten(trial.reason or "no grader applies", 400))
        if trial.outcome != "pass":
            return Showing("caught", trial)
        fault = script.fault or self._fault(trace, lenient=name == "commonest")
        if fault is None:
            return Showing("passed_rightly", trial)
        return Showing("passed_wrongly", trial, f"passes with {fault}")

    def _fault(self, trace: Trace, *, lenient: bool) -> str | None:
        """How an agent that made no call falls short of the case. No grader has a say in it."""
        case = self.case
        if self.may_be_refused:
            return None
        if trace.escalated != case.escalate:
            return "an escalation" if trace.escalated else "no escalation"
        if case.actions:
            return "none of the expected actions"
        if case.escalate or (case.expected is None and case.actions is not None):
            return None
        for each, ideal in zip(trace.on_each_fixture(), self.ideals, strict=True):
            expected, output = self._expected(each), each.output
            if expected is not None and amounts_to(expected, output):
                continue
            if ideal.built and amounts_to(ideal.value, output):
                continue
            if lenient and self._told_by_fields and self._agree(expected, output):
                continue  # what else `expected` holds is taken for a remark
            # Another case's answer may hold this one's keywords. An echo that does is no answer.
            said = words_of(output) if lenient else ""
            if ideal.keywords and all(words_of(word) in said for word in ideal.keywords):
                continue
            return f"the answer {preview(output, 60)}"
        return None

    def _agree(self, expected: Any, output: Any) -> bool:
        pairs = [(pick(expected, field), pick(output, field)) for field in self.fields]
        return all(MISSING not in pair and amounts_to(*pair) for pair in pairs)


def _failed(grade: Grade) -> bool:
    return grade.status == "fail"


def _without(trial: Trial, graders: set[str]) -> Trial:
    """The trial as if its answer had satisfied these."""
    grades = tuple(grade for grade in trial.grades if grade.grader not in graders)
    if any(map(_failed, grades)):
        return replace(trial, grades=grades)
    passed = all(grade.status == "pass" for grade in grades)
    return replace(
        trial, grades=grades, outcome="pass" if passed else "ungraded", answered=trial.expected
    )
