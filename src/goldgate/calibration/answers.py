"""Recorded or stored answers, graded now by the graders under test. Nothing is stored as a run."""

from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from typing import Any, Self

from msgspec.structs import replace

from goldgate.agents.base import Agent
from goldgate.core.concurrency import run_workers
from goldgate.core.text import pluralize, shorten
from goldgate.graders.step import BoundGrader
from goldgate.records.calibration import Answer, Ruling
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, RunStopped, suggest
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.run.calibration import steps_by_name
from goldgate.run.config import RunConfig
from goldgate.run.earlier import EarlierAnswers
from goldgate.run.environment import redirecting
from goldgate.run.executor import LocalExecutor
from goldgate.run.stored_run_agent import StoredRunAgent
from goldgate.store.runs import Location
from goldgate.suite.config import SuiteConfig
from goldgate.suite.spending import check_judge_calls
from goldgate.suite.versions import agent_hash

_WORST_FIRST: tuple[Ruling, ...] = ("fail", "ungraded", "pass")


class Bench:
    """`answers` have no ruling until `grade`, so bad labels are found before a judge is paid."""

    def __init__(
        self, config: SuiteConfig, run_id: str | None, store: Location, grader: str | None
    ) -> None:
        self._config, self._only, self.run = config, grader, run_id
        self._store = config.open_store(store)
        self._held = AsyncExitStack()
        self.warnings: list[str] = []

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as held:
            held.callback(self._store.database.close)
            recording = self._config.agent() if self._config.is_recording else None
            if recording:
                held.push_async_callback(recording.close)
            self._loaded = self._config.cases(recording)
            self._open_grading(held, lambda: self._version(recording))
            self._choose_graders()
            agent, slots = self._replay(recording)
            self._attempts, self._slots = LocalExecutor(agent), slots
            self.answers = [
                _answer(self._cases[position], repeat, await self._trace(position, repeat))
                for position, repeat in slots
            ]
            self._held = held.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._held.aclose()

    @property
    def tests_label(self) -> bool:
        return any(step.grader.reads_label for steps in self.steps.values() for step in steps)

    async def grade(self) -> None:
        each = [
            sum(s.grader.most_model_calls() for s in self._grading.steps_for(case))
            for case in self._cases
        ]
        with self._config.locate_errors():
            check_judge_calls(sum(each[p] for p, _ in self._slots), self._config.settings.budget)
        waiting = zip(self.answers, self._slots, strict=True)
        workers = min(self._config.settings.concurrency, len(self.answers))
        await run_workers(lambda: self._work(waiting), workers)
        if self._models.fatal:
            raise RunStopped(self._models.fatal)

    async def _work(self, waiting: Iterator[tuple[Answer, tuple[int, int]]]) -> None:
        for answer, (position, repeat) in waiting:
            if self._models.fatal:
                return
            trace = await self._trace(position, repeat)
            trial = await self._grading.grade(self._cases[position], trace, repeat)
            _rule(answer, trial, self._only)

    async def _trace(self, position: int, repeat: int) -> Trace:
        return await self._attempts.trace(self._cases[position], repeat)

    def _version(self, recording: Agent | None) -> str:
        if recording and self.run is None:
            return agent_hash(self._config.described_agent(), recording.files())
        return self._store.find(self.run, self._config.settings.name).record.versions.agent

    def _open_grading(self, held: AsyncExitStack, version: Callable[[], str]) -> None:
        """With no graders of its own: each case is given those that are under test."""
        bare = self._config.with_settings(graders=[])
        self._models = bare.models(self._store)
        held.push_async_callback(self._models.close)
        earlier = EarlierAnswers(self._config, RunConfig(), self._store, version)
        held.enter_context(redirecting(bare))
        self._grading = bare.grading(self._models, earlier)
        held.callback(self._grading.close)

    def _choose_graders(self) -> None:
        config, loaded, build = self._config, self._loaded, self._grading.build
        with config.locate_errors():
            self.steps = _under_test(steps_by_name(config, self._grading, loaded.cases), self._only)
            chosen = {step for steps in self.steps.values() for step in steps}

            def kept(specs: Any) -> list[tuple[Any, BoundGrader]]:
                return [pair for pair in zip(specs, build(specs), strict=True) if pair[1] in chosen]

            shared, self._cases = kept(config.settings.graders), []
            for index, case in enumerate(loaded.cases):
                graders = shared + kept(case.graders)
                for _, step in graders:
                    try:
                        if step.applies(case) and not (case.reference or case.escalate):
                            step.check(case)
                    except BadInput as error:
                        raise loaded.locate_errors(index, error) from None
                self._cases.append(replace(case, graders=tuple(spec for spec, _ in graders)))

    def _replay(self, recording: Agent | None) -> tuple[Agent, list[tuple[int, int]]]:
        settings, cases = self._config.settings, self._cases
        if recording and self.run is None:
            agent, holder = recording, "The recording"
            have = [recording.recorded_repeats(case.id) or 0 for case in cases]
            slots = [(p, r) for p, n in enumerate(have) for r in range(n)[: settings.repeats]]
        else:
            stored = self._store.find(self.run, settings.name)
            self.run = stored.record.id
            agent = replay = StoredRunAgent(stored, cases)
            holder = f"Run {self.run}"
            # The gate reruns the cases that fail, so those trials are no fair part of the whole.
            slots = [(position, repeat) for position, repeat, rerun in replay.slots if not rerun]
        if not slots:
            raise BadInput(
                f"{holder.lower()} has no answer to any of the suite's cases as they are now",
                remedy="Name another run, or run the agent again.",
            )
        if unanswered := len(cases) - len({position for position, _ in slots}):
            self.warnings.append(f"{holder} has no answer to {pluralize(unanswered, 'case')}.")
        return agent, slots


def _under_test(
    steps: dict[str, list[BoundGrader]], only: str | None
) -> dict[str, list[BoundGrader]]:
    """`label` is under test only where it is named, or there is nothing else."""
    if not steps:
        raise BadInput("the suite has no graders", remedy="Add the grader that you want measured.")
    if only is None:
        return {name: own for name, own in steps.items() if not own[0].grader.reads_label} or steps
    if only not in steps:
        raise BadInput(f"the suite has no grader named '{only}'", remedy=suggest(only, steps))
    return {only: steps[only]}


def _answer(case: Case, repeat: int, trace: Trace) -> Answer:
    expected = trace.references if case.reference else case.expected
    output = trace.output
    if trace.escalated and output is None:
        output = f"(escalated: {trace.escalation_reason or 'no reason given'})"
    actions = [{"tool": action.tool, "args": action.args} for action in trace.actions or ()]
    return Answer(case.id, repeat, trace.input, expected, output, actions, trace.label, "ungraded")


def _rule(answer: Answer, trial: Trial, only: str | None) -> None:
    for status in _WORST_FIRST:
        for grade in trial.grades:
            if grade.status == status:
                answer.by_grader.setdefault(grade.grader, status)
    if trial.outcome == "error":
        answer.ruling = "error"
    elif only is not None:
        answer.ruling = answer.by_grader.get(only, "ungraded")
    else:
        answer.ruling = "fail" if trial.outcome == "abstain" else trial.outcome
    reason = trial.reason or "; ".join(grade.reason for grade in trial.grades if grade.reason)
    if answer.ruling == "ungraded" and not reason:
        reason = "no grader under test applies to it"
    answer.reason = shorten(reason, 600)
    answer.score = min((g.score for g in trial.grades if g.score is not None), default=None)
