"""`Suite` and `load`: the way in from Python."""

import asyncio
import os
from collections.abc import Coroutine, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.errors import RunStopped
from goldgate.records.settings import Settings
from goldgate.report.progress import Progress
from goldgate.run.config import RunConfig, RunHooks, RunOptions, list_names, parse_options
from goldgate.run.pipeline import regrade_run, run_suite
from goldgate.run.result import Run
from goldgate.store.runs import Location
from goldgate.suite.config import DEFAULT_FILE, SuiteConfig

if TYPE_CHECKING:
    from goldgate.run.estimate import Estimate

T = TypeVar("T")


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
        """Run the agent on the cases, grade it and gate it."""
        return _wait(self.arun(**options))

    async def arun(self, **options: Unpack[RunOptions]) -> Run:
        """Like `run`. An async function given as the agent runs on the caller's event loop."""
        hooks = RunHooks(progress=options.get("progress"))
        return await run_suite(self._config, parse_options(options), hooks)

    def estimate(self, **options: Unpack[RunOptions]) -> "Estimate":
        """Return what `run` would take, without calling the agent or a judge."""
        from goldgate.run.estimate import estimate

        return _wait(estimate(self._config, parse_options(options)))

    def baseline(
        self,
        *,
        repeats: int | None = None,
        from_runs: Iterable[str] = (),
        store: Location = None,
        concurrency: int | None = None,
        engine: str | None = None,
        progress: Progress | None = None,
        accept_changes: bool = False,
        replay: bool = True,
    ) -> Baseline:
        """Measure the agent as it is now, or renew the baseline in the suite's file.

        `goldgate.write_baseline` writes the result. A renewal that would lower the bar raises
        `RunStopped`, unless `accept_changes` is set.
        """
        from goldgate.baseline.measure import measure_baseline
        from goldgate.baseline.old import find_old_baseline

        config, names = self._config, list_names(from_runs)
        given = {"store": store, "repeats": repeats, "concurrency": concurrency, "engine": engine}
        options = parse_options(given | {"accept_changes": accept_changes, "replay": replay})
        old = find_old_baseline(config)
        measured = _wait(measure_baseline(config, options, progress, old=old, from_runs=names))
        if measured.renewed and (refusal := measured.renewed.refusal):
            raise RunStopped(
                f"the baseline was not renewed, as {refusal}\n"
                "To make this version the reference all the same, pass accept_changes=True."
            )
        return measured.baseline

    def regrade(
        self,
        run_id: str | None = None,
        *,
        store: Location = None,
        gate: bool = True,
        baseline: Baseline | str | os.PathLike[str] | None = None,
        baseline_ref: str | None = None,
        accept_changes: bool = False,
        accept: Iterable[str] = (),
        batch: bool = False,
        budget: dict[str, float] | None = None,
        progress: Progress | None = None,
    ) -> Run:
        """Grade a stored run's traces, by default the newest's, as a new run."""
        options: RunOptions = {
            "store": store,
            "gate": gate,
            "baseline": baseline,
            "baseline_ref": baseline_ref,
            "accept_changes": accept_changes,
            "accept": accept,
            "batch": batch,
            "budget": budget,
        }
        hooks = RunHooks(progress=progress)
        return _wait(regrade_run(self._config, parse_options(options), run_id, hooks))

    def merge(
        self,
        files: Iterable[str | os.PathLike[str]],
        *,
        store: Location = None,
        baseline: Baseline | str | os.PathLike[str] | None = None,
        baseline_ref: str | None = None,
        accept_changes: bool = False,
        accept: Iterable[str] = (),
    ) -> Run:
        """Gate once on the results files of all of a run's shards."""
        from goldgate.run.merge import merge_shards

        options = RunConfig(
            store=store,
            baseline=baseline,
            baseline_ref=baseline_ref,
            accept_changes=accept_changes,
            accept=list_names(accept),
        )
        return _wait(merge_shards(self._config, options, list(files)))


def load(path: str | os.PathLike[str] = DEFAULT_FILE) -> Suite:
    """Read a suite file."""
    suite = Suite.__new__(Suite)  # its keys come from the file
    suite._config = SuiteConfig.read(Path(path))
    return suite


def _wait(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, even where an event loop is running already."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # in a notebook, or an async test
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
