"""`Suite` and `load`: the way in from Python."""

import asyncio
import os
from collections.abc import Coroutine, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

from goldgate.core.shapes import Positive, convert
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.results import Selection
from goldgate.records.settings import Budget, Settings
from goldgate.report.progress import Progress
from goldgate.run.config import RunConfig
from goldgate.run.result import Run
from goldgate.run.session import Session
from goldgate.store.runs import Location
from goldgate.suite.cases.selecting import read_shard
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig

if TYPE_CHECKING:
    from goldgate.run.estimate_records import Estimate

T = TypeVar("T")


class RunOptions(TypedDict, total=False):
    """The flags of `goldgate run`."""

    store: Location
    repeats: int | None
    concurrency: int | None
    engine: str | None
    shard: str | None
    ids: Iterable[str]
    tags: Iterable[str]
    golden_only: bool
    gate: bool
    resume: bool
    repeat_live: bool
    baseline: Baseline | str | os.PathLike[str] | None
    baseline_ref: str | None
    accept_changes: bool
    budget: dict[str, float] | None
    read_only: bool
    record: bool
    batch: bool
    seed: int | None
    progress: Progress | None


class Suite:
    """Takes the keys of a suite file. The agent and the graders may also be functions."""

    def __init__(self, **keys: Any) -> None:
        self._config = SuiteConfig(keys)

    @property
    def settings(self) -> Settings:
        return self._config.settings

    @property
    def cases(self) -> list[Case]:
        return list(self._config.cases().cases)

    def run(self, **options: Unpack[RunOptions]) -> Run:
        """Runs the agent on the cases, grades it and gates it."""
        return _wait(self.arun(**options))

    async def arun(self, **options: Unpack[RunOptions]) -> Run:
        """Like `run`. An async function given as the agent runs on the caller's event loop."""
        request = _request(options)
        if not options.get("batch"):
            return await Session(self._config, request).run()
        from goldgate.run.batch import run_in_batches

        return await run_in_batches(self._config, request)

    def estimate(self, **options: Unpack[RunOptions]) -> "Estimate":
        """What `run` would take, without calling the agent or a judge."""
        from goldgate.run.estimate import estimate

        return _wait(estimate(self._config, _request(options)))

    def baseline(
        self,
        *,
        repeats: int | None = None,
        from_runs: Iterable[str] = (),
        store: Location = None,
        concurrency: int | None = None,
        engine: str | None = None,
        progress: Progress | None = None,
    ) -> Baseline:
        """Measures the agent as it is now. `goldgate.write_baseline` writes the result."""
        from goldgate.baseline.measure import measure_baseline

        _request({"repeats": repeats, "concurrency": concurrency})
        return _wait(
            measure_baseline(
                self._config,
                repeats=repeats,
                from_runs=_names(from_runs),
                store=store,
                concurrency=concurrency,
                engine=engine,
                progress=progress,
            )
        )

    def regrade(
        self,
        run_id: str | None = None,
        *,
        store: Location = None,
        gate: bool = True,
        baseline: Baseline | str | os.PathLike[str] | None = None,
        baseline_ref: str | None = None,
        accept_changes: bool = False,
        batch: bool = False,
        budget: dict[str, float] | None = None,
        progress: Progress | None = None,
    ) -> Run:
        """Grades a stored run's traces, by default the newest's, as a new run."""
        request = RunConfig(
            store=store,
            gated=gate,
            baseline=baseline,
            baseline_ref=baseline_ref,
            accept_changes=accept_changes,
            budget=convert(budget or {}, Budget),
            progress=progress,
        )
        if batch:
            from goldgate.run.batch import grade_in_batches

            return _wait(grade_in_batches(self._config, request, run_id))
        return _wait(Session(self._config, request).regrade(run_id))

    def merge(
        self,
        files: Iterable[str | os.PathLike[str]],
        *,
        store: Location = None,
        baseline: Baseline | str | os.PathLike[str] | None = None,
        baseline_ref: str | None = None,
        accept_changes: bool = False,
    ) -> Run:
        """Gates once on the results files of all of a run's shards."""
        from goldgate.run.merge import merge

        request = RunConfig(
            store=store, baseline=baseline, baseline_ref=baseline_ref, accept_changes=accept_changes
        )
        return merge(self._config, request, list(files))


def load(path: str | os.PathLike[str] = DEFAULT_FILE) -> Suite:
    """Reads a suite file."""
    return suite_of(SuiteConfig.read(Path(path)))


def suite_of(config: SuiteConfig) -> Suite:
    suite = Suite.__new__(Suite)
    suite._config = config
    return suite


def _request(options: RunOptions) -> RunConfig:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    for name in ("repeats", "concurrency"):
        try:
            convert(options.get(name), Positive | None)  # type: ignore[arg-type]
        except BadInput as error:
            raise error.under(name) from None
    return RunConfig(
        store=options.get("store"),
        selection=Selection(
            ids=_names(options.get("ids", ())),
            tags=_names(options.get("tags", ())),
            golden_only=options.get("golden_only", False),
            shard=None if (shard := options.get("shard")) is None else read_shard(shard),
        ),
        repeats=options.get("repeats"),
        concurrency=options.get("concurrency"),
        engine=options.get("engine"),
        gated=options.get("gate", True) and shard is None,
        resume=options.get("resume", False),
        repeat_live=options.get("repeat_live", False),
        baseline=options.get("baseline"),
        baseline_ref=options.get("baseline_ref"),
        accept_changes=options.get("accept_changes", False),
        budget=convert(options.get("budget") or {}, Budget),
        read_only=options.get("read_only", False),
        record=options.get("record", False),
        seed=options.get("seed"),
        progress=options.get("progress"),
    )


def _names(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(name) for name in given]


def _wait(work: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # in a notebook, or an async test
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
