"""Refuses, before the run, a case that could pass without its answer having been looked at."""

from goldgate.graders.step import Step
from goldgate.records.case import Case
from goldgate.records.errors import BadInput


def check_case(case: Case, steps: list[Step], own: list[Step]) -> None:
    """`own` are those of the steps that the case itself lists."""
    specific = bool(own)  # whether anything holds the trial against this case in particular
    idle, reference = None, case.reference
    for step in steps:
        if case.escalate and step.role == "answer":
            continue
        if step.applies(case):
            if not (reference and step.needs == "expected"):  # its value is not known yet
                step.check(case)
            specific |= step.needs is not None
            specific |= step.kind == "actions" and case.actions is not None
        elif step in own:
            raise _nothing_to_go_on(step).under("graders", own.index(step))
        else:
            idle = idle or step
    if case.escalate:
        return
    if idle and not specific:
        raise _nothing_to_go_on(idle)
    if not steps or (case.expected is not None and all(map(Step.ignores_expected, steps))):
        raise BadInput(
            "nothing grades this case" + ("'s `expected`" if steps else ""),
            remedy="Add `graders: [equals]`, or another grader, to the suite or to the case.",
        )


def _nothing_to_go_on(step: Step) -> BadInput:
    return BadInput(
        f"the case has no `{step.needs}`, so '{step.name}' has nothing to grade it against",
        remedy=f"Add `{step.needs}`, `escalate: true`, or graders that hold their own expectation.",
    )
