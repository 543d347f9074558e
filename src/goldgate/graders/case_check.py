"""Refuses, before the run, a case that could pass with something that it expects unchecked."""

from goldgate.core.text import format_names
from goldgate.graders.step import BoundGrader
from goldgate.graders.unread import unread_keys
from goldgate.records.case import Case
from goldgate.records.errors import BadInput

_ADD_A_GRADER = "Add `graders: [equals]`, or another grader, to the suite or to the case."


class Unread(BadInput):
    """The case expects something that no grader reads."""


def check_case(case: Case, steps: list[BoundGrader], own: list[BoundGrader]) -> None:
    """`own` are those of the steps that the case itself lists."""
    specific = bool(own)  # whether anything holds the trial against this case in particular
    idle, reference = None, case.reference
    for step in steps:
        if case.escalate and step.role == "answer":
            if step in own:
                raise Unread(
                    f"an escalation has no answer, so '{step.name}' would never run",
                    remedy="Remove it, or check the handover with a `python` grader.",
                    path=("graders", own.index(step)),
                )
            continue
        if step.has_what_it_needs(case):
            if not (reference and step.needs == "expected"):  # its value is not known yet
                step.check(case)
            specific |= step.needs is not None
            specific |= step.grader.checks_calls and case.actions is not None
        elif step in own:
            raise _nothing_to_go_on(step).under("graders", own.index(step))
        else:
            idle = idle or step
    if case.actions is not None and not any(step.reads_actions for step in steps):
        raise Unread(
            "nothing grades this case's `actions`",
            remedy="Add `actions` to the `graders` of the suite or of the case.",
            path=("actions",),
        )
    if case.escalate:
        return
    if idle and not specific:
        raise _nothing_to_go_on(idle)
    if not steps:
        raise BadInput("nothing grades this case", remedy=_ADD_A_GRADER)
    if case.expected is not None:
        _check_expected(case, [step for step in steps if step.reads_expected])


def _check_expected(case: Case, readers: list[BoundGrader]) -> None:
    if not readers:
        raise Unread("nothing grades this case's `expected`", remedy=_ADD_A_GRADER)
    if (keys := unread_keys(case.expected, readers)) and not case.reference:
        raise Unread(
            f"nothing grades {format_names(keys)} in this case's `expected`",
            remedy=f"Add a grader such as `equals: {{field: {keys[0]}}}`, or move what is only a "
            "remark to the case's `metadata`.",
            path=("expected",),
        )


def _nothing_to_go_on(step: BoundGrader) -> BadInput:
    return BadInput(
        f"the case has no `{step.needs}`, so '{step.name}' has nothing to grade it against",
        remedy=f"Add `{step.needs}`, `escalate: true`, or graders that hold their own expectation.",
    )
