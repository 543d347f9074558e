"""Measures the current release: by running it, from stored runs, or both."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from goldgate.baseline.pool import TrialPool
from goldgate.core.text import pluralize
from goldgate.gate.baseline import CasesNotGraded, summarise, why_unsound
from goldgate.gate.regression.capacity import (
    PILOT_REPEATS,
    capacity_warning,
    golden_warning,
    most_repeats,
    repeats_needed,
)
from goldgate.gate.validate import validate_gate
from goldgate.metrics.catalog import duration, format_metric, percent
from goldgate.metrics.measure import amount_figures
from goldgate.metrics.sample import Sample
from goldgate.records.baseline import Baseline
from goldgate.records.errors import BadInput, RunStopped
from goldgate.records.results import Figures, Selection
from goldgate.records.run import RunRecord
from goldgate.records.settings import Budget, RegressionSettings
from goldgate.records.trial import Trial
from goldgate.report.progress import Progress
from goldgate.run.config import RunConfig, RunHooks
from goldgate.run.environment import parse_engine
from goldgate.run.open_suite import OpenSuite, open_suite
from goldgate.run.pipeline import run_suite
from goldgate.store.location import store_flags
from goldgate.suite.config import SuiteConfig
from goldgate.suite.definition.parts import agent_changes, record_test
from goldgate.suite.spending import MOST_UNASKED_CALLS, check_trials, refuse_above
from goldgate.suite.versions import agent_hash


class MeasuredBaseline(msgspec.Struct):
    """A new baseline, and what it took."""

    baseline: Baseline
    calls: int  # made for this baseline
    runs: list[str]  # all that it counts
    warnings: list[str]


class Pilot:
    """Picks a baseline's repeats from its first few, and says what the rest will cost."""

    def __init__(
        self, cases: int, settings: RegressionSettings, concurrency: int, say: Callable[[str], None]
    ) -> None:
        self._cases, self._settings, self._concurrency = cases, settings, concurrency
        self._say = say
        self._repeats = 0

    @property
    def most_calls(self) -> int:
        return self._cases * max(PILOT_REPEATS, most_repeats(self._cases, self._settings))

    def check_size(self, budget: Budget | None) -> None:
        """Raise `BadInput` if the baseline could grow past the limit on calls."""
        what = f"a baseline for a margin of {self._settings.margin:g} may take {{}} calls"
        instead = "Raise gate.regression.margin, set the size with --repeats N"
        refuse_above(MOST_UNASKED_CALLS, self.most_calls, what, budget, instead=instead)

    def announce(self, earlier: Figures) -> None:
        """Say what the baseline may take, going by the metrics of an `earlier` run, if any."""
        calls = sorted({self._cases * PILOT_REPEATS, self.most_calls})
        self._say(
            f"A baseline of {pluralize(self._cases, 'case')} for a margin of "
            f"{percent(self._settings.margin)} takes {self._price(calls, earlier)}. "
            f"A pilot of {pluralize(PILOT_REPEATS, 'repeat')} decides; --repeats N sets the size."
        )

    def repeats(self, trials: Sequence[Trial]) -> int:
        """Return how many repeats every case should have.

        That is judged once, from the pilot's trials alone, so a resumed run comes to the same.
        """
        if self._repeats:
            return self._repeats
        pilot = [t for t in trials if t.repeat < PILOT_REPEATS and t.outcome != "ungraded"]
        self._repeats = PILOT_REPEATS
        if pilot and not why_unsound(pilot):  # nothing more is spent on a broken evaluation
            ran = Counter(trial.case for trial in pilot)
            passed = Counter(trial.case for trial in pilot if trial.outcome == "pass")
            scores = len({(trial.case, name) for trial in pilot for name in trial.scores})
            counts = [(passed[case], total) for case, total in ran.items()]
            needed = repeats_needed(counts, self._settings, scores=scores)
            self._repeats = max(PILOT_REPEATS, needed)
        if (more := self._cases * self._repeats - len(trials)) > 0 and pilot:
            means = {name: value for name, (value, _) in amount_figures(Sample(pilot)).items()}
            self._say(
                f"The pilot asks for {self._repeats:,} repeats a case. "
                f"Still to go: {self._price([more], means)}."
            )
        return self._repeats

    def _price(self, calls: list[int], means: Figures) -> str:
        """Return the time and cost of one number of calls, or of a range, in words."""
        parts = [" to ".join(f"{number:,}" for number in calls) + " calls"]
        seconds, cost = means.get("mean_seconds"), means.get("mean_cost")
        rounds = [math.ceil(number / self._concurrency) for number in calls]
        if seconds and rounds[-1] * seconds >= 1:
            parts.append("about " + " to ".join(duration(n * seconds) for n in rounds))
        if cost:
            spent = " to ".join(format_metric("mean_cost", number * cost) for number in calls)
            parts.append(f"at a cost of about {spent}")
        return ", ".join(parts)


async def measure_baseline(
    config: SuiteConfig,
    options: RunConfig,
    progress: Progress | None = None,
    *,
    from_runs: Sequence[str] = (),
    from_store: bool = False,
) -> MeasuredBaseline:
    """Return the current release's baseline, without writing its file.

    Raise `RunStopped` if the trials are no fair measure of every case.
    """
    parse_engine(options.engine)  # refuses a wrong one, even if no trial is to run
    if from_runs and (from_store or options.resume):
        raise BadInput(
            f"--from-run does not go with --{'from-store' if from_store else 'resume'}",
            remedy="Name the runs, or take all of the newest version with --from-store.",
        )
    options, hooks = replace(options, gated=False), RunHooks(progress=progress)
    if not (from_runs or from_store):
        pool, calls = await _run_from_scratch(config, options, hooks)
        return _summarise(config, options, pool, calls)
    calls = 0
    if options.resume:
        calls += len((await run_suite(config, replace(options, repeats=None), hooks)).trials)
    async with open_suite(config, store=options.store) as suite:
        pool = _empty_pool(suite)
        if from_runs:
            pool.add_named(suite.store, from_runs)
        else:
            pool.add_newest_version(suite.store)
    if options.repeats:
        calls += await _top_up(config, replace(options, resume=False), hooks, pool, options.repeats)
    return _summarise(config, options, pool, calls)


async def _run_from_scratch(
    config: SuiteConfig, options: RunConfig, hooks: RunHooks
) -> tuple[TrialPool, int]:
    """Return the trials of one run, and their number. Without `repeats`, a pilot chooses them."""
    if options.repeats is None:
        async with open_suite(config, store=options.store) as suite:
            pilot = _plan_pilot(suite, options, hooks)
        if pilot:
            hooks = replace(hooks, extend=pilot.repeats)
            options = options if options.resume else replace(options, repeats=PILOT_REPEATS)
    run = await run_suite(config, options, hooks)
    if run.results.selection == Selection():
        hashes = [digest for _, digest in run.stored.cases()]
        pool = TrialPool(config, config.cases().cases, hashes, run.results.versions.graders)
    else:  # the run that was resumed had only some of the cases
        async with open_suite(config, store=options.store) as suite:
            pool = _empty_pool(suite)
    return pool, pool.add_run(run)


def _plan_pilot(suite: OpenSuite, options: RunConfig, hooks: RunHooks) -> Pilot | None:
    """Return the pilot, announced. A recording needs none: it gives what it has."""
    config, agent = suite.config, suite.open_agent(1)
    cases = config.cases(agent).cases
    if not cases or agent.is_recording:
        return None
    concurrency = options.concurrency or config.settings.concurrency
    pilot = Pilot(len(cases), _regression_settings(config), concurrency, hooks.note)
    if not options.resume:
        with config.locate_errors():
            pilot.check_size(config.settings.budget)
        if hooks.progress:
            pilot.announce(_earlier_metrics(suite))
    return pilot


def _regression_settings(config: SuiteConfig) -> RegressionSettings:
    gate = config.settings.gate
    return (gate and gate.regression) or RegressionSettings()


def _earlier_metrics(suite: OpenSuite) -> Figures:
    for run in suite.store.runs(suite.config.settings.name):
        if (results := run.results()) and results.metrics.get("mean_seconds"):
            return results.metrics
    return {}


def _empty_pool(suite: OpenSuite) -> TrialPool:
    config = suite.config
    cases, grading = config.cases().cases, suite.open_grading()
    with config.locate_errors():
        validate_gate(config.settings.gate, cases)
        hashes = [grading.case_hash(case) for case in cases]
        return TrialPool(config, cases, hashes, grading.fingerprint)


async def _top_up(
    config: SuiteConfig, options: RunConfig, hooks: RunHooks, pool: TrialPool, repeats: int
) -> int:
    """Bring each case up to `repeats` graded trials, and return how many trials that took."""
    have = Counter(trial.case for trial in pool.trials if trial.outcome != "ungraded")
    lacking: dict[int, list[str]] = defaultdict(list)  # cases that lack as many share a run
    for case in pool.cases:
        if have[case.id] < repeats:
            lacking[repeats - have[case.id]].append(case.id)
    if not lacking:
        return 0
    if pool.is_recording:
        pool.notes.append("Nothing was added: a recording would only give the same answers.")
        return 0
    async with open_suite(config, store=options.store) as suite:
        await _refuse_changed_agent(suite, pool.records[0])
    needed = sum(more * len(ids) for more, ids in lacking.items())
    check_trials(needed, config.settings.budget)
    hooks.note(
        f"Stored runs give {pluralize(have.total(), 'trial')}. Reaching {repeats:,} a case "
        f"takes {pluralize(needed, 'more call')}."
    )
    calls = 0
    for more, ids in sorted(lacking.items()):
        selection = Selection(ids=[] if len(ids) == len(pool.cases) else ids)
        run = await run_suite(config, replace(options, repeats=more, selection=selection), hooks)
        calls += pool.add_run(run)
    return calls


async def _refuse_changed_agent(suite: OpenSuite, then: RunRecord) -> None:
    config, agent = suite.config, suite.open_agent(1)
    with config.locate_errors("agent"):
        await agent.start()  # only then is a module's file known
    version = agent_hash(config.described_agent(), agent.files())
    if version != then.versions.agent or agent_changes(config, then):
        raise BadInput(
            f"the agent has changed since run {then.id}, so it cannot add to it",
            remedy="Drop --repeats to take the stored trials alone, or measure from scratch.",
        )


def _summarise(
    config: SuiteConfig, options: RunConfig, pool: TrialPool, calls: int
) -> MeasuredBaseline:
    try:
        baseline = summarise(
            suite=config.settings.name,
            versions=pool.records[0].versions,
            gate=config.settings.gate,
            cases=pool.cases,
            hashes=pool.hashes,
            trials=pool.trials,
        )
    except CasesNotGraded as stop:
        raise RunStopped(f"{stop}\n{_how_to_finish(config, options, pool)}") from None
    baseline.test = record_test(config, pool.records, recording=pool.is_recording)
    warnings = [*pool.notes, *dict.fromkeys(w for each in pool.records for w in each.warnings)]
    if ungraded := sum(trial.outcome == "ungraded" for trial in pool.trials):
        warnings.append(f"Left out: {pluralize(ungraded, 'ungraded trial')}.")
    counts = [(case.passed, case.trials) for case in baseline.cases.values()]
    advice = capacity_warning(counts, _regression_settings(config)), golden_warning(baseline)
    warnings += filter(None, advice)
    runs = [record.id for record in pool.records]
    return MeasuredBaseline(baseline, 0 if pool.is_recording else calls, runs, warnings)


def _how_to_finish(config: SuiteConfig, options: RunConfig, pool: TrialPool) -> str:
    command = partial(config.command, "baseline", *config.agent_flags)
    if pool.is_recording:
        return f"Mend the recording or the grader, then: {command()}"
    flags = [word for record in pool.records for word in ("--from-run", record.id)]
    repeats = max(Counter(trial.case for trial in pool.trials).values(), default=1)
    flags += [*store_flags(options.store), "--repeats", str(repeats)]
    return f"The other trials are in the store. To run only what is missing: {command(*flags)}"
