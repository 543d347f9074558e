"""Grades a trial that ran on several fixtures, or has more than one right answer."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from goldgate.records.case import Case
from goldgate.records.trace import Trace, Usage
from goldgate.records.trial import Grade, Trial

GradeOne = Callable[[Case, Trace, int], Awaitable[Trial]]
_WORST_FIRST = ("fail", "error", "abstain", "ungraded", "pass")


async def grade_variants(case: Case, trace: Trace, repeat: int, grade: GradeOne) -> Trial:
    """One variant's grades are kept, but all of them were paid for."""
    spent: list[Grade] = []

    async def grade_and_count(case: Case, trace: Trace, repeat: int) -> Trial:
        trial = await grade(case, trace, repeat)
        spent.extend(each for each in trial.grades if each.usage)
        return trial

    trial = await _on_every_fixture(case, trace, repeat, grade_and_count)
    if spent:
        trial.grades = _with_all_usage(trial.grades, spent)
    return trial


async def _on_every_fixture(case: Case, trace: Trace, repeat: int, grade: GradeOne) -> Trial:
    """It must be right on every fixture, so the worst of them is the trial."""
    traces = [trace, *(replace(other, input=trace.input) for other in trace.others or ())]
    trials = [await _against_references(case, each, repeat, grade) for each in traces]
    worst = min(range(len(trials)), key=lambda i: _WORST_FIRST.index(trials[i].outcome))
    trial = replace(trials[worst], incident=trace.incident)
    if len(trials) == 1:
        return trial
    right = [str(t.fixture) for t, own in zip(traces, trials, strict=True) if own.outcome == "pass"]
    trial.lucky = bool(right) and trial.outcome not in ("pass", "ungraded")
    if trial.outcome != "pass":
        where = f"on {traces[worst].fixture}"
        where += f" (though right on {', '.join(right)})" if trial.lucky else ""
        trial.error = trial.error and f"{where}: {trial.error}"
        trial.grades = tuple(
            g if g.status == "pass" else replace(g, reason=f"{where}: {g.reason}")
            for g in trial.grades
        )
    for amount in ("seconds", "tokens", "messages", "cost"):
        parts = [getattr(each, amount) for each in trials]
        setattr(trial, amount, None if None in parts else sum(parts))
    if conducts := [each.conduct for each in trials if each.conduct]:
        from goldgate.graders.actions.conduct import joined

        trial.conduct = joined(conducts)
    return trial


async def _against_references(case: Case, trace: Trace, repeat: int, grade: GradeOne) -> Trial:
    """If the reference's value moved during the trial, either value is right."""
    if case.reference is None:
        return await grade(case, trace, repeat)
    if not trace.references:
        if trace.failure is None:
            cause = "the trace holds no value of the reference function, which runs only live"
            trace = replace(trace, failure="harness", error=cause)
        return await grade(replace(case, expected=None), trace, repeat)
    trials = [await grade(replace(case, expected=v), trace, repeat) for v in trace.references]
    return max(trials, key=lambda trial: _WORST_FIRST.index(trial.outcome))


def _with_all_usage(kept: tuple[Grade, ...], spent: list[Grade]) -> tuple[Grade, ...]:
    """The kept grades, with the usage of all those in `spent`: each on its own grader's grade,
    or on the first where that grader has none."""

    homes = {grade.grader: index for index, grade in enumerate(kept)}
    usages: dict[int, list[Usage]] = {}
    for grade in spent:
        if grade.usage:
            usages.setdefault(homes.get(grade.grader, 0), []).append(grade.usage)
    return tuple(
        replace(grade, usage=Usage.total(usages[index]) if index in usages else None)
        for index, grade in enumerate(kept)
    )
