"""Runs the graders of one trial: the cheap ones in turn, then the costly ones side by side."""

import asyncio
from collections.abc import Sequence

from goldgate.graders.base import PASSED, ungraded
from goldgate.graders.step import BoundGrader
from goldgate.records.case import Case
from goldgate.records.errors import describe
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade


async def run_in_turn(steps: Sequence[BoundGrader], case: Case, trace: Trace) -> tuple[Grade, ...]:
    grades: tuple[Grade, ...] = ()
    for step in steps:
        try:
            grade = step.call(case, trace)
            if type(grade) is not Grade:
                grade = await grade
        except Exception as error:
            grade = ungraded(f"the grader raised {describe(error)}")
        grades += (step.passed if grade is PASSED else step.signed(grade),)
    return grades


async def run_cheap_first(
    steps: list[BoundGrader], case: Case, trace: Trace, *, lost: bool = False
) -> tuple[list[BoundGrader], tuple[Grade, ...]]:
    """The steps that ran, and their grades, in the list's order. `lost`: it has failed already."""
    cheap = [index for index, step in enumerate(steps) if not step.grader.costly]
    grades = await run_in_turn([steps[index] for index in cheap], case, trace)
    found = dict(zip(cheap, grades, strict=True))
    lost = lost or bool(trace.violations) or any(grade.status == "fail" for grade in grades)
    due = [
        index
        for index, step in enumerate(steps)
        if step.grader.costly and (not lost or getattr(step.grader, "always", False))
    ]
    if due:
        late = await asyncio.gather(*(run_in_turn([steps[index]], case, trace) for index in due))
        found.update(zip(due, (grade for (grade,) in late), strict=True))
    ran = sorted(found)
    return [steps[index] for index in ran], tuple(found[index] for index in ran)
