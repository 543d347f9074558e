"""Masks a graded trial for the store, and keeps its grades right when it is graded again.

A mark cannot be compared with a real value. So the stored trace keeps the grades that the real
values earned, each under a hash of its grader and its case.
"""

import copy
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from goldgate.core.masking import Masks, mask_json
from goldgate.core.secrets import MARK, redact
from goldgate.core.values import encode, encode_sorted, fingerprint
from goldgate.graders.base import ungraded
from goldgate.graders.bound import BoundGrader
from goldgate.records.case import Case
from goldgate.records.trace import AuditEntry, Trace
from goldgate.records.trial import Grade, ToolStats, Trial
from goldgate.tools.audit_log import reseal

_UNKNOWN = "a secret that it may read is masked in the stored trace; run the agent again"


def mask_trial(
    case: Case, trial: Trial, trace: Trace, graders: Sequence[BoundGrader], test: str
) -> Trace:
    """Mask the trial's reasons in place, and return the trace as the store may hold it.

    `test` is a hash of all but the graders that the grades depend on.
    """
    text = encode(trace).decode()
    fields = msgspec.json.decode(text)
    masks = Masks(fields, _to_plain([case.input, case.expected, case.actions]))
    _mask_reasons(trial, masks)
    masked_text = encode(masks.apply_to_record(fields)).decode() if masks.found else text
    if redact(masked_text) == text:
        return trace
    masked = msgspec.json.decode(redact(masked_text), type=Trace)
    earned: dict[str, Any] = {"question": _hash_question(case)}
    # Of several fixtures or references, a trial keeps the grades of one alone.
    if trial.outcome == "pass" or not (trace.others or case.reference):
        earned |= _list_grades(trial, graders, test)
    if trial.conduct and not trace.others:
        earned[test] = _to_plain(trial.conduct)
    for real, each in zip(trace.on_each_fixture(), masked.on_each_fixture(), strict=True):
        each.grades_before_masking = earned | (real.grades_before_masking or {})
        if real.audit:
            each.audit = reseal(real.audit, [_mask_entry(entry, masks) for entry in real.audit])
    return masked


def check_question(case: Case, trace: Trace) -> Trace:
    """Return the trace, as our failure if it answers a question with another secret in it."""
    if _hash_question(case) in (None, (trace.grades_before_masking or {}).get("question")):
        return trace
    cause = "a secret in the case's input has changed; run the agent again"
    return replace(trace, failure="harness", error=cause)


def recall_tool_stats(trace: Trace, test: str) -> ToolStats | None:
    """Return the counts of actions that the real values gave under this test."""
    kept = (trace.grades_before_masking or {}).get(test)
    return msgspec.convert(kept, ToolStats) if kept else None


def adapt_grader(bound: BoundGrader, case: Case, trace: Trace, test: str) -> BoundGrader:
    """Return a grader that gives the real values' grade, or `ungraded` where that is unknown."""
    if kept := (trace.grades_before_masking or {}).get(fingerprint([test, bound.fingerprint])):
        grade = msgspec.convert(kept, Grade)
    elif _may_read_a_mark(bound, case, trace):
        grade = ungraded(_UNKNOWN)
    else:
        return bound
    bound = copy.copy(bound)
    bound.call = lambda *_: grade
    return bound


def _to_plain(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))


def _mask_entry(entry: AuditEntry, masks: Masks) -> AuditEntry:
    return replace(entry, data=masks.apply(_to_plain(entry.data)))


def _mask_reasons(trial: Trial, masks: Masks) -> None:
    if not masks.found:
        return
    mask = masks.apply_to_reason
    trial.grades = tuple(replace(grade, reason=mask(grade.reason)) for grade in trial.grades)
    was_right = trial.answered == trial.expected
    trial.error, trial.expected, trial.answered = (
        text and mask(text) for text in (trial.error, trial.expected, trial.answered)
    )
    if trial.answered == trial.expected and not was_right:
        trial.answered = f"{trial.answered} (another)"


def _list_grades(trial: Trial, graders: Sequence[BoundGrader], test: str) -> dict[str, Any]:
    grades = {}
    for name in {bound.name for bound in graders}:
        own_graders = [bound for bound in graders if bound.name == name]
        own_grades = [grade for grade in trial.grades if grade.grader == name]
        if len(own_graders) == len(own_grades):  # else some did not run, and we cannot tell which
            for bound, grade in zip(own_graders, own_grades, strict=True):
                if grade.status != "ungraded":
                    grades[fingerprint([test, bound.fingerprint])] = replace(grade, usage=None)
    return dict(sorted(_to_plain(grades).items()))


def _hash_question(case: Case) -> str | None:
    """Return a hash of what the agent was given, if masks hide a part of that."""
    text = encode_sorted(_to_plain([case.input, case.turns, case.events, case.fixture])).decode()
    return None if mask_json(text) == text else fingerprint(text)


def _may_read_a_mark(bound: BoundGrader, case: Case, trace: Trace) -> bool:
    if bound.grader.ignores_masks:
        return False
    values = bound.grader.compared_values(case, trace)
    return values is None or any(MARK.search(str(value)) for value in values)
