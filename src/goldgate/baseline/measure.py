"""Measures the current release: by running it, from stored runs, or both."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import msgspec

from goldgate.baseline.pilot import Pilot
from goldgate.baseline.pool import Pool
from goldgate.core.text import pluralize
from goldgate.gate.baseline import CasesNotGraded, summarise
from goldgate.gate.regression.capacity import PILOT_REPEATS, capacity_warning, golden_warning
from goldgate.gate.validate import validate_gate
from goldgate.records.baseline import Baseline
from goldgate.records.errors import BadInput, RunStopped
from goldgate.records.results import Figures, Selection
from goldgate.records.settings import RegressionSettings
from goldgate.report.progress import Progress
from goldgate.run.choice import cluster_named
from goldgate.run.config import RunConfig
from goldgate.run.result import stored_of
from goldgate.run.session import Session
from goldgate.store.location import store_flags
from goldgate.store.runs import Location, Store
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.parts import agent_changes, record_test
from goldgate.suite.spending import check_trials
from goldgate.suite.versions import agent_hash


class Measured(msgspec.Struct):
    baseline: Baseline
    calls: int  # made for this baseline
    runs: list[str]  # all that it counts
    warnings: list[str]


async def measure_baseline(
    config: SuiteConfig,
    *,
    repeats: int | None = None,
    from_runs: Sequence[str] = (),
    from_store: bool = False,
    resume: bool = False,
    store: Location = None,
    concurrency: int | None = None,
    engine: str | None = None,
    progress: Progress | None = None,
) -> Baseline:
    """Writes no file. Raises `RunStopped` if the trials are no fair measure of every case."""
    measurement = Measurement(
        config, store=store, concurrency=concurrency, engine=engine, progress=progress
    )
    measured = await measurement.run(
        repeats=repeats, from_runs=from_runs, from_store=from_store, resume=resume
    )
    return measured.baseline


class Measurement:
    def __init__(
        self,
        config: SuiteConfig,
        *,
        store: Location,
        concurrency: int | None,
        progress: Progress | None,
        engine: str | None = None,
    ) -> None:
        cluster_named(engine)  # refuses a wrong one, even if no trial is to run
        self._config, self._progress = config, progress
        self._request = RunConfig(
            store=store, concurrency=concurrency, engine=engine, gated=False, progress=progress
        )
        gate = config.settings.gate
        self._regression = (gate and gate.regression) or RegressionSettings()
        self._calls = 0

    async def run(
        self, *, repeats: int | None, from_runs: Sequence[str], from_store: bool, resume: bool
    ) -> Measured:
        if from_runs and (from_store or resume):
            raise BadInput(
                f"--from-run does not go with --{'from-store' if from_store else 'resume'}",
                remedy="Name the runs, or take all of the newest version with --from-store.",
            )
        if not (from_runs or from_store):
            return self._summary(await self._fresh(repeats, resume))
        if resume:
            self._calls += len((await self._session(resume=True).run()).trials)
        pool = self._stored(from_runs)
        if repeats:
            await self._top_up(pool, repeats)
        return self._summary(pool)

    def _session(self, **changes: object) -> Session:
        return Session(self._config, msgspec.structs.replace(self._request, **changes))

    def _store(self) -> Store:
        return self._config.open_store(self._request.store)

    def _say(self, text: str) -> None:
        if self._progress:
            self._progress.note(text)

    async def _fresh(self, repeats: int | None, resume: bool) -> Pool:
        config, extend = self._config, None
        if repeats is None and (cases := await self._live_cases()):
            concurrency = self._request.concurrency or config.settings.concurrency
            pilot = Pilot(cases, self._regression, concurrency, self._say)
            extend = pilot.repeats
            if not resume:
                with config.locate_errors():
                    pilot.check_size(config.settings.budget)
                repeats = PILOT_REPEATS
                if self._progress:
                    pilot.announce(self._earlier_metrics())
        run = await self._session(repeats=repeats, extend=extend, resume=resume).run()
        if run.results.selection == Selection():
            hashes = [digest for _, digest in stored_of(run).cases()]
            graders = run.results.versions.graders
            pool = Pool(config, config.cases().cases, hashes, graders)
        else:  # the run that was resumed had only some of the cases
            pool = self._empty_pool()
        self._calls += pool.add_run(run)
        return pool

    async def _live_cases(self) -> int | None:
        """How many cases there are, unless the agent is a recording, which gives what it has."""
        agent = self._config.agent(1)
        try:
            cases = self._config.cases(agent).cases
            return None if agent.is_recording else len(cases)
        finally:
            await agent.close()

    def _earlier_metrics(self) -> Figures:
        store = self._store()
        with closing(store.database):
            for run in store.runs(self._config.settings.name):
                if (results := run.results()) and results.metrics.get("mean_seconds"):
                    return results.metrics
        return {}

    def _empty_pool(self) -> Pool:
        config = self._config
        cases = config.cases().cases
        with closing(config.grading()) as grading, config.locate_errors():
            validate_gate(config.settings.gate, cases)
            hashes = [grading.case_hash(case) for case in cases]
            return Pool(config, cases, hashes, grading.fingerprint)

    def _stored(self, names: Sequence[str]) -> Pool:
        pool, store = self._empty_pool(), self._store()
        with closing(store.database):
            if names:
                pool.add_named(store, names)
            else:
                pool.add_newest_version(store)
        return pool

    async def _top_up(self, pool: Pool, repeats: int) -> None:
        """Brings each case up to `repeats` graded trials. Cases that lack as many share a run."""
        have = Counter(trial.case for trial in pool.trials if trial.outcome != "ungraded")
        lacking: dict[int, list[str]] = defaultdict(list)
        for case in pool.cases:
            if have[case.id] < repeats:
                lacking[repeats - have[case.id]].append(case.id)
        if not lacking:
            return
        if pool.is_recording:
            pool.notes.append("Nothing was added: a recording would only give the same answers.")
            return
        first = pool.records[0]
        if await self._agent_version() != first.versions.agent or agent_changes(
            self._config, first
        ):
            raise BadInput(
                f"the agent has changed since run {first.id}, so it cannot add to it",
                remedy="Drop --repeats to take the stored trials alone, or measure from scratch.",
            )
        calls = sum(more * len(ids) for more, ids in lacking.items())
        check_trials(calls, self._config.settings.budget)
        self._say(
            f"Stored runs give {pluralize(have.total(), 'trial')}. Reaching {repeats:,} a case "
            f"takes {pluralize(calls, 'more call')}."
        )
        for more, ids in sorted(lacking.items()):
            chosen = [] if len(ids) == len(pool.cases) else ids
            run = await self._session(repeats=more, selection=Selection(ids=chosen)).run()
            self._calls += pool.add_run(run)

    async def _agent_version(self) -> str:
        config = self._config
        agent = config.agent(1)
        try:
            with config.locate_errors("agent"):
                await agent.start()  # only then is a module's file known
            return agent_hash(config.described_agent(), agent.files())
        finally:
            await agent.close()

    def _summary(self, pool: Pool) -> Measured:
        settings, runs = self._config.settings, [record.id for record in pool.records]
        try:
            baseline = summarise(
                suite=settings.name,
                versions=pool.records[0].versions,
                gate=settings.gate,
                cases=pool.cases,
                hashes=pool.hashes,
                trials=pool.trials,
            )
        except CasesNotGraded as stop:
            raise RunStopped(f"{stop}\n{self._how_to_finish(pool)}") from None
        baseline.test = record_test(self._config, pool.records, recording=pool.is_recording)
        warnings = list(dict.fromkeys(w for record in pool.records for w in record.warnings))
        if ungraded := sum(trial.outcome == "ungraded" for trial in pool.trials):
            warnings.append(f"Left out: {pluralize(ungraded, 'ungraded trial')}.")
        counts = [(case.passed, case.trials) for case in baseline.cases.values()]
        advice = (capacity_warning(counts, self._regression), golden_warning(baseline))
        calls = 0 if pool.is_recording else self._calls
        return Measured(baseline, calls, runs, [*pool.notes, *warnings, *filter(None, advice)])

    def _how_to_finish(self, pool: Pool) -> str:
        command = partial(self._config.command, "baseline", *self._config.agent_flags)
        if pool.is_recording:
            return f"Mend the recording or the grader, then: {command()}"
        flags = [word for record in pool.records for word in ("--from-run", record.id)]
        repeats = max(Counter(trial.case for trial in pool.trials).values(), default=1)
        flags += [*store_flags(self._request.store), "--repeats", str(repeats)]
        return f"The other trials are in the store. To run only what is missing: {command(*flags)}"
