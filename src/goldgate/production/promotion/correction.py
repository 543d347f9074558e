"""Works out whether a trace was right, or else what should have happened."""

from typing import Any

import msgspec

from goldgate.core.values import json_equal
from goldgate.graders.actions.match import was_denied
from goldgate.production.denials import classify_denial
from goldgate.production.records import ObservedTrace
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import MonitorSettings
from goldgate.records.trace import Action, Trace
from goldgate.tools.arguments import dispatched_args


class Correction(msgspec.Struct):
    """A trace, and how a right one would differ from it, if at all."""

    trace: Trace
    good: bool
    expected: Any = None  # the corrected answer
    defects: list[int] = []  # the positions of the actions that were wrong
    inherits: bool = False  # the right behaviour is what the trace's own case expects
    calls_given: bool = False  # a reviewer said which calls were right, if any
    added: list[Action] = []  # right calls that stand for none of the trace's
    warnings: list[str] = []

    @property
    def escalates(self) -> bool:
        return isinstance(self.expected, dict) and self.expected.get("escalate") is True


def find_correction(
    observed: ObservedTrace,
    base: Case | None,
    expected: Any,
    settings: MonitorSettings,
    *,
    calls_given: bool,
) -> Correction:
    """Return what reviews and approvers say of the trace, or raise BadInput if that is unclear."""
    trace, correct = observed.trace, observed.correct
    if expected is None and correct is not True:
        said = [review.expected for review in observed.reviews if review.expected is not None]
        expected = said[-1] if said else None
    kinds = [_classify_objection(action, settings) for action in trace.actions or ()]
    wrong = ("defect", "unknown") if correct is False else ("defect",)
    defects = [at for at, kind in enumerate(kinds) if kind in wrong]
    if expected is not None or defects or calls_given:
        changed = any(dispatched_args(a) != a.args for a in trace.actions or ())
        told = expected is not None or calls_given or changed
        inherits = not told and base is not None and base.actions is not None
        return Correction(trace, False, expected, defects, inherits)
    failed = trace.failure or trace.error or any(g.status == "fail" for g in observed.grades)
    if correct is False or (failed and correct is None):
        if base and (
            base.expected is not None or base.actions is not None or base.escalate or base.graders
        ):
            return Correction(trace, False, inherits=True)
        raise BadInput(
            "it went wrong, and nothing says what would have been right",
            remedy="Give the right answer with --expected or in a review, or the right --call.",
        )
    if correct is None and "unknown" in kinds:
        raise BadInput(
            "an action was denied for a reason that is neither a defect nor a preference",
            remedy="Review the trace, or add the reason to `monitor.denials`.",
        )
    warnings = ["No one has reviewed this trace: it is taken as right."] if correct is None else []
    if any(map(was_denied, trace.actions or ())):
        warnings.append("Its denial is no defect, so the case expects that tool to be called.")
    return Correction(trace, True, warnings=warnings)


def is_candidate(observed: ObservedTrace, settings: MonitorSettings) -> bool:
    """Return whether the trace was reviewed as wrong, or has an action with a defect."""
    actions = observed.trace.actions or ()
    return observed.correct is False or any(
        _classify_objection(a, settings) == "defect" for a in actions
    )


def _classify_objection(action: Action, settings: MonitorSettings) -> str | None:
    """Return the kind of the approver's objection. A change is a defect unless it is of taste."""
    approval = action.approval
    if approval is None or approval.decision == "approved":
        return None
    kind = classify_denial(approval.reason, settings)
    changed = approval.args is not None and not json_equal(approval.args, action.args)
    if approval.decision == "modified" and kind == "unknown":
        return "defect" if changed else None
    return kind
