"""One run of a suite, from checking its input to storing its results."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager

import msgspec

import goldgate
from goldgate.agents.base import Agent
from goldgate.api.conclude import conclude
from goldgate.api.run import Run
from goldgate.api.source import Source
from goldgate.api.versions import agent_hash, cases_hash, git_state
from goldgate.engine.plan import FixedPlan
from goldgate.engine.replay import Replay
from goldgate.engine.resume import claim_unfinished, refuse_if_changed
from goldgate.engine.runner import Runner
from goldgate.formats.cases import select
from goldgate.gate.validate import validate_gate
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, RunStopped
from goldgate.records.results import Selection, Versions
from goldgate.records.run import RunRecord
from goldgate.records.text import count, some
from goldgate.records.trial import Trial
from goldgate.report.progress import Progress
from goldgate.store.runs import Location, Store, StoredRun


class Request(msgspec.Struct, kw_only=True):
    """What one run asks for on top of the suite's settings."""

    store: Location = None
    selection: Selection = msgspec.field(default_factory=Selection)
    repeats: int | None = None
    concurrency: int | None = None
    gated: bool = True
    resume: bool = False
    progress: Progress | None = None


class Session:
    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._request = source, request
        self._settings = source.settings
        self._store = Store(request.store, source.root)
        self._started = time.perf_counter()
        self._warnings: list[str] = []
        self._held = ExitStack()
        self._held.callback(self._store.database.close)

    async def run(self) -> Run:
        with self._held:
            stored = self._unfinished() if self._request.resume else None
            agent = self._source.agent(self._request.concurrency)
            async with self._starting(agent) as started:
                self._prepare(agent)  # while the agent's process imports it
                repeats = self._repeats(agent)
                git = git_state(self._source.root)
                with self._source.blame("agent"):
                    await started
                described = self._source.described(self._grading)["agent"]
                record = self._record(sum(repeats), agent_hash(described, agent.files()), *git)
                if stored:
                    refuse_if_changed(stored.record, record)
                    stored.record.gated &= record.gated
                return await self._execute(stored or self._create(record), agent, repeats)

    async def regrade(self, run_id: str | None) -> Run:
        with self._held:
            source = self._store.find(run_id, self._settings.name)
            then = source.record
            self._request.selection, self._request.repeats = then.selection, then.repeats
            self._prepare(None)
            agent = Replay(source, self._cases)
            repeats = [agent.recorded_repeats(case.id) for case in self._cases]
            if not any(repeats):
                raise BadInput(
                    f"run {then.id} has no answer to any of the suite's cases as they are now",
                    remedy="Name another run, or run the agent again.",
                )
            if unanswered := [c.id for c, n in zip(self._cases, repeats, strict=True) if not n]:
                self._warnings.append(
                    f"Run {then.id} has no answer to {count(len(unanswered), 'case')} (new, "
                    f"changed or never run): {some(unanswered)}."
                )
            never_ran = max(0, then.planned - sum(1 for _ in source.trials()))
            planned = sum(repeats) + max(len(unanswered), never_ran)
            versions = then.versions
            record = self._record(planned, versions.agent, versions.git_commit, versions.git_dirty)
            record.regraded_from = then.id
            record.settings["agent"] = then.settings.get("agent")
            return await self._execute(self._create(record), agent, repeats)

    def _unfinished(self) -> StoredRun:
        """A bare --resume takes over the filters and repeats of the run that it finishes."""
        stored = claim_unfinished(self._store, self._settings.name, self._held)
        request = self._request
        if request.selection == Selection():
            request.selection = stored.record.selection
        request.repeats = request.repeats or stored.record.repeats
        return stored

    @asynccontextmanager
    async def _starting(self, agent: Agent) -> AsyncIterator["asyncio.Task[None]"]:
        started = asyncio.create_task(agent.start())
        try:
            await asyncio.sleep(0)
            yield started
        finally:
            started.cancel()
            await asyncio.gather(started, return_exceptions=True)
            await agent.close()

    def _prepare(self, agent: Agent | None) -> None:
        """Finds all that is wrong with the input before the agent is called."""
        source = self._source
        self._grading = grading = source.grading()
        self._held.callback(grading.close)
        loaded = source.cases(agent)
        self._warnings += (source.document.warnings if source.document else []) + loaded.warnings
        with source.blame():
            for index, case in enumerate(loaded.cases):
                try:
                    grading.check(case)
                except BadInput as error:
                    raise loaded.blame(index, error) from None
            validate_gate(self._settings.gate, loaded.cases)
        try:
            self._cases: list[Case] = select(loaded.cases, self._request.selection)
        except BadInput as error:
            error.file = source.document.file if source.document else None
            raise
        self._hashes = [grading.case_hash(case) for case in self._cases]

    def _repeats(self, agent: Agent) -> list[int]:
        wanted = self._request.repeats or self._settings.repeats
        recorded = agent.recorded_cases()
        if recorded is None:
            return [wanted or 1] * len(self._cases)
        have = [agent.recorded_repeats(case.id) or 0 for case in self._cases]
        if short := [c.id for c, n in zip(self._cases, have, strict=True) if n < (wanted or 1)]:
            lacks = f"fewer than {wanted} traces" if wanted and wanted > 1 else "no trace"
            with self._source.blame("agent"):
                raise BadInput(
                    f"the recording has {lacks} for {count(len(short), 'case')}: {some(short)}",
                    remedy="Record them, or leave them out with --case or --tag.",
                )
        known = {case.id for case in self._source.cases().cases}
        if extra := [case.id for case in recorded if case.id not in known]:
            self._warnings.append(f"Recorded, but not among the suite's cases: {some(extra)}.")
        return [wanted or n for n in have]

    def _record(
        self, planned: int, agent: str, commit: str | None, dirty: bool | None
    ) -> RunRecord:
        now, request = time.gmtime(), self._request
        return RunRecord(
            id=time.strftime("%Y%m%d-%H%M%S-", now) + os.urandom(3).hex(),
            suite=self._settings.name,
            started=time.strftime("%Y-%m-%dT%H:%M:%SZ", now),
            settings=self._source.described(self._grading),
            selection=request.selection,
            repeats=request.repeats,
            gated=request.gated,
            planned=planned,
            versions=Versions(
                goldgate=goldgate.__version__,
                cases=cases_hash(self._cases, self._hashes),
                graders=self._grading.fingerprint,
                agent=agent,
                git_commit=commit,
                git_dirty=dirty,
            ),
            rerun=self._source.command(),
            warnings=self._warnings,
        )

    def _case_order(self) -> Callable[[Trial], tuple[int, int]]:
        positions = {case.id: position for position, case in enumerate(self._cases)}
        return lambda trial: (positions[trial.case], trial.repeat)

    def _create(self, record: RunRecord) -> StoredRun:
        self._held.enter_context(self._store.database.claim(record.id))
        return self._store.create(record, self._cases, self._hashes)

    async def _execute(self, stored: StoredRun, agent: Agent, repeats: list[int]) -> Run:
        settings, progress = self._settings, self._request.progress
        earlier = list(stored.trials())
        for position, trial in earlier:
            trial.case = self._cases[position].id  # in the store, an id may have been redacted
        trials = [trial for _, trial in earlier]

        def on_trial(trial: Trial) -> None:
            trials.append(trial)
            if progress:
                progress.advance(trial)

        live = agent.recorded_repeats(self._cases[0].id) is None
        runner = Runner(
            cases=self._cases,
            agent=agent,
            grading=self._grading,
            stored=stored,
            retries=settings.retries if live and not settings.isolate else 0,
            on_trial=on_trial,
        )
        plan = FixedPlan(repeats, ((position, trial.repeat) for position, trial in earlier))
        try:
            if progress:
                self._held.callback(progress.close)
                progress.start(sum(repeats), Counter(trial.outcome for trial in trials))
            concurrency = self._request.concurrency or settings.concurrency
            await runner.run(plan, min(concurrency, sum(repeats)))
            seconds = round(time.perf_counter() - self._started, 3)
            trials.sort(key=self._case_order())  # so that reports do not depend on timing
            results = conclude(stored.record, self._cases, trials, seconds=seconds)
            stored.finish(results)
        except RunStopped as stop:
            raise RunStopped(
                f"{stop}\nRun {stored.record.id} has {count(len(trials), 'trial')} safe in the "
                "store. Finish it with --resume."
            ) from None
        return Run(stored, results)
