"""The process that runs one suite for a pytest session.

Apart from pytest, the run sees no test's patches, imports or working folder, and it outlives the
xdist worker that happened to start it.
"""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from goldgate.core.processes import parent_channel
from goldgate.pytest_plugin.exchange import ORDER, SECONDS_TO_STOP, SUMMARY, Exchange
from goldgate.pytest_plugin.messages import Order, Result, explained
from goldgate.pytest_plugin.scorer import Scorer
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, RunStopped
from goldgate.records.results import Results, Selection
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.report.blocks import TERMINAL
from goldgate.report.layout import safe
from goldgate.report.summary import describe_size, headline
from goldgate.run.config import RunConfig, RunHooks
from goldgate.run.pipeline import run_suite
from goldgate.suite.config import SuiteConfig


def main(folder: Path) -> None:
    os.close(parent_channel())  # results go to the journal, where any xdist worker can read them
    journal = os.dup(0)  # never closed, and not inherited: its lock ends with this process
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    order = msgspec.json.decode((folder / ORDER).read_bytes(), type=Order)
    os.chdir(order.folder)
    file = os.path.relpath(order.file)

    def tell(result: Result) -> None:
        os.write(journal, msgspec.json.encode(result) + b"\n")

    def sum_up(first: str, *more: str) -> None:
        lines = [safe(line, 1000) for line in (f"{file}: {first}", *more)]
        (folder / SUMMARY).write_text("\n  ".join(lines), encoding="utf-8")

    try:
        asyncio.run(
            _run(SuiteConfig.read(Path(file)), order, Exchange(folder.parent), tell, sum_up)
        )
    except (BadInput, RunStopped, OSError) as error:
        tell(Result(None, "failed", explained(error)))


async def _run(
    config: SuiteConfig,
    order: Order,
    exchange: Exchange,
    tell: Callable[[Result], None],
    sum_up: Callable[..., None],
) -> None:
    scorer = Scorer(config, order, tell)

    def on_trial(case: Case, trial: Trial, trace: Trace) -> None:
        scorer.observe(case, trial, trace)
        if scorer.enough_failed and not run.cancelling():
            # Here and now: by the time that pytest has read the failure, more would be spent.
            run.cancel()

    options = RunConfig(
        store=order.store,
        selection=Selection(ids=[] if scorer.whole else list(filter(None, order.tests.values()))),
        repeats=order.repeats,
        engine=order.engine,
        gated=scorer.gated,
        accept_changes=order.accept_changes,
    )
    hooks = RunHooks(progress=scorer, on_trial=on_trial)
    run = asyncio.create_task(run_suite(config, options, hooks))
    threading.Thread(target=_end_with_pytest, args=(exchange, run), daemon=True).start()
    try:
        results = (await run).results
    except asyncio.CancelledError:
        why = "stopped, so there is no verdict"
        if scorer.enough_failed:
            why = scorer.stop()
        with suppress(FileNotFoundError):
            sum_up(why, "Its finished trials are in the store.")
        return
    sum_up(*_summary(results))
    scorer.finish(results)


def _end_with_pytest(exchange: Exchange, run: "asyncio.Task[object]") -> None:
    exchange.stopped(wait=True)
    signal.alarm(SECONDS_TO_STOP)  # a grader may hold up the loop, or leave a thread behind
    with suppress(RuntimeError):  # the run is over, and its loop closed
        run.get_loop().call_soon_threadsafe(lambda: run.cancelling() or run.cancel())


def _summary(results: Results) -> list[str]:
    verdict = ": ".join(headline(results.verdict))
    warnings = [f"Warning: {warning}" for warning in results.warnings[: TERMINAL.warnings]]
    return [verdict, f"{describe_size(results)} (run {results.run})", *warnings]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
