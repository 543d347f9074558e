"""Shows, before a case is written, that it fails what was wrong and passes what is right."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from goldgate.core.text import format_names
from goldgate.core.values import json_equal
from goldgate.graders.answer import decode_if_json
from goldgate.graders.bound import BoundGrader
from goldgate.graders.grading import Grading
from goldgate.graders.ideal_answer import build_ideal_answer
from goldgate.production.correction import Correction
from goldgate.production.expected_calls import corrected_actions
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial


class Rehearsal:
    def __init__(self, suite: Grading, specs: list[Any], bare: Grading) -> None:
        """`bare` has no graders, so that each check can choose among the suite's."""
        self._suite, self._specs, self._bare = suite, specs, bare

    def check(self, case: Case, correction: Correction) -> list[str]:
        """Returns warnings. It asks no model, and runs no agent."""
        self._suite.check(case)
        if case.reference:
            raise BadInput(
                "its expected answer names code to run", remedy="Give a value with --expected."
            )
        pairs = zip([*self._specs, *case.graders], self._suite.graders_for(case), strict=True)
        steps = [(spec, step) for spec, step in pairs if step.applies(case)]
        left_out = [step.name for _, step in steps if _needs_a_run(step)]
        old = self._grade(
            case, correction.trace, [s for s, step in steps if not _needs_a_run(step)]
        )
        untried = [*left_out, *(g.grader for g in old.grades if g.status == "ungraded")]
        warnings = [f"Not tried, since it takes a run: {format_names(untried)}."] if untried else []
        failed = old.outcome in ("fail", "abstain", "error")
        if correction.good and failed:
            raise BadInput(
                f"the trace would fail its own case: {_why(old)}",
                remedy="If it was wrong, give --expected. If a pseudonym is the cause, --keep KEY.",
            )
        if correction.good:
            return warnings
        if not failed:
            if not untried or json_equal(correction.expected, correction.trace.output):
                raise BadInput(
                    "the trace would pass its case, which then could not catch the mistake",
                    remedy="Give an --expected that differs in what the suite's graders read.",
                )
            warnings.append("Only a run can show that the old behaviour fails this case.")
        if not correction.inherits:
            self._check_passable(case, correction, steps)
        return warnings

    def _check_passable(
        self, case: Case, correction: Correction, steps: list[tuple[Any, BoundGrader]]
    ) -> None:
        specs = [
            spec
            for spec, step in steps
            if (step.needs and step.grader.example_answers(case))
            or (step.grader.checks_calls and correction.defects)
        ]
        ideal = build_ideal_answer([step.grader for _, step in steps], case)
        trials = []
        for output in (case.expected, _first_choices(case.expected), ideal.value):
            fixed = Trace(
                output=output, actions=corrected_actions(correction), escalated=case.escalate
            )
            trials.append(self._grade(case, fixed, specs))
            if trials[-1].outcome != "fail":
                return
        raise BadInput(
            f"the corrected behaviour would fail the case too: {_why(trials[0])}",
            remedy="Check the correction against the suite's graders.",
        )

    def _grade(self, case: Case, trace: Trace, specs: list[Any]) -> Trial:
        async def grade() -> Trial:
            chosen = msgspec.structs.replace(case, graders=tuple(specs))
            return await self._bare.grade(chosen, trace, 0)

        with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
            return thread.submit(asyncio.run, grade()).result()


def _needs_a_run(step: BoundGrader) -> bool:
    return step.grader.costly or step.grader.reads_state or step.grader.needs_run


def _first_choices(expected: Any) -> Any:
    expected = decode_if_json(expected)
    if isinstance(expected, dict):
        return {key: _first_choices(value) for key, value in expected.items()}
    return expected[0] if isinstance(expected, list) and expected else expected


def _why(trial: Trial) -> str:
    reasons = [f"{g.grader}: {g.reason}" for g in trial.grades if g.status == "fail"]
    return "; ".join(reasons) or trial.error or trial.outcome
