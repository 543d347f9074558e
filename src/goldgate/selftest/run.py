"""Checks that a suite can fail. Its agent is neither called nor imported."""

from collections.abc import Callable

from goldgate.core.text import format_names
from goldgate.gate.validate import validate_case, validate_gate
from goldgate.graders.actions.patterns import Patterns
from goldgate.graders.bound import UnreadExpectation
from goldgate.graders.grading import Grading
from goldgate.records.case import Case, check_conversation, compute_clock_times
from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolboxSettings
from goldgate.run.baseline import EarlierAnswers, find_baseline
from goldgate.run.config import RunConfig
from goldgate.run.environment import make_sandboxes
from goldgate.run.open_suite import open_suite
from goldgate.selftest.examination import Examination
from goldgate.selftest.moves import ideal_moves
from goldgate.selftest.records import Finding, SelfTest
from goldgate.selftest.rehearsal import Rehearsal
from goldgate.selftest.survey import survey
from goldgate.store.runs import Location, Store
from goldgate.suite.cases.loading import CaseSet
from goldgate.suite.config import SuiteConfig
from goldgate.suite.spending import check_judge_calls


async def selftest(
    config: SuiteConfig, *, store: Location = None, announce: Callable[[int], None] | None = None
) -> SelfTest:
    """`announce` is told the most judge calls that it can take, before the first is made."""
    settings, root, timeout = config.settings, config.root, config.settings.timeout
    # The store only caches judges' replies, so even a team's store takes an unnamed suite.
    async with open_suite(config, store=Store(store, root)) as suite:
        grading = suite.open_grading(EarlierAnswers(suite, RunConfig(), version=""))
        grading.tallies_conduct = settings.gate is not None  # only a threshold would read it
        loaded = _cases(config)
        sandboxes = make_sandboxes(config, settings.concurrency)
        with config.locate_errors():
            tools = ToolboxSettings(
                settings.tools,
                settings.approval,
                read_only=settings.read_only,
                sandbox_levels=dict(sandboxes.levels) if sandboxes else {},
            )
            rehearsal = Rehearsal(tools, sandboxes, grading, root=root, timeout=timeout)
            suite.cleanup.callback(rehearsal.close)
            exams, known = _examinations(config, loaded, grading, rehearsal)
            graded = grading.metrics() if settings.gate else None
            validate_gate(settings.gate, loaded.cases, settings.tools, graded=graded)

        warnings = list(loaded.warnings)
        if live := sorted(rehearsal.toolbox.cut_off):
            warnings.append(
                f"Tools that may be live are not called, and answer null: {format_names(live)}. "
                "Add `live: false` to each that has no real effect."
            )
        baseline = None
        if settings.gate and settings.gate.regression:
            baseline = find_baseline(config, given=None, ref=None, required=False)
            if baseline is None:
                warnings.append("With no baseline, the last release is taken to pass every case.")
        calls = sum(exam.most_judge_calls() for exam in exams)
        with config.locate_errors():
            check_judge_calls(calls, settings.budget)
        if announce:
            announce(calls)
        if sandboxes:
            suite.cleanup.push_async_callback(sandboxes.close)
            with config.locate_errors():
                await sandboxes.start()
        return await survey(
            exams, settings, models=suite.models, baseline=baseline, known=known, warnings=warnings
        )


def _cases(config: SuiteConfig) -> CaseSet:
    """Only a recording, which is data, may stand in for `cases`."""
    if config.settings.cases is None and not config.is_recording:
        with config.locate_errors():
            raise BadInput("the suite has no cases", remedy="Add `cases`: a file, or a list.")
    return config.cases()


def _examinations(
    config: SuiteConfig, loaded: CaseSet, grading: Grading, rehearsal: Rehearsal
) -> tuple[list[Examination], list[Finding]]:
    settings = config.settings
    patterns = Patterns(root=config.root, timeout=settings.timeout)
    exams: list[Examination] = []
    known: list[Finding] = []

    def examine(case: Case) -> None:
        known.extend(_check_graders(case, grading))
        validate_case(case)
        compute_clock_times(case)
        if case.is_conversation:
            check_conversation(case, has_user_model=True)  # which is never asked
        if case.tools:
            rehearsal.toolbox.check(case.tools)
        moves = ideal_moves(case, patterns, settings.tools)
        exams.append(Examination(case, moves, grading, rehearsal))

    loaded.check(examine)
    return exams, known


def _check_graders(case: Case, grading: Grading) -> list[Finding]:
    """A run refuses a case that expects what no grader reads. Here that is a weakness to list."""
    try:
        grading.check(case)
    except UnreadExpectation as error:
        return [Finding("expected_unread", case.id, f"{error.cause}, so `run` refuses it")]
    return []
