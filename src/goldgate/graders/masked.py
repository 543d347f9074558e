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
from goldgate.graders.step import BoundGrader
from goldgate.records.case import Case
from goldgate.records.conduct import ToolStats
from goldgate.records.trace import AuditEntry, Trace
from goldgate.records.trial import Grade, Trial
from goldgate.tools.audit_log import reseal

_UNKNOWN = "a secret that it may read is masked in the stored trace; run the agent again"


def mask_trial(
    case: Case, trial: Trial, trace: Trace, steps: Sequence[BoundGrader], test: str
) -> Trace:
    """Masks the trial's reasons in place, and returns the trace as the store may hold it.

    `test` is a hash of all but the graders that the grades depend on.
    """
    text = encode(trace).decode()
    fields = msgspec.json.decode(text)
    masks = Masks(fields, _plain([case.input, case.expected, case.actions]))
    _mask_reasons(trial, masks)
    masked_text = encode(masks.apply_to_record(fields)).decode() if masks.found else text
    if redact(masked_text) == text:
        return trace
    masked = msgspec.json.decode(redact(masked_text), type=Trace)
    earned: dict[str, Any] = {"question": _hash_question(case)}
    # Of several fixtures or references, a trial keeps the grades of one alone.
    if trial.outcome == "pass" or not (trace.others or case.reference):
        earned |= _list_grades(trial, steps, test)
    if trial.conduct and not trace.others:
        earned[test] = _plain(trial.conduct)
    for real, each in zip(trace.on_each_fixture(), masked.on_each_fixture(), strict=True):
        each.grades_before_masking = earned | (real.grades_before_masking or {})
        if real.audit:
            each.audit = reseal(real.audit, [_mask_entry(entry, masks) for entry in real.audit])
    return masked


def _plain(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=str))


def _mask_entry(entry: AuditEntry, masks: Masks) -> AuditEntry:
    return replace(entry, data=masks.apply(_plain(entry.data)))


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


def _list_grades(trial: Trial, steps: Sequence[BoundGrader], test: str) -> dict[str, Any]:
    grades = {}
    for name in {step.name for step in steps}:
        own_steps = [step for step in steps if step.name == name]
        own_grades = [grade for grade in trial.grades if grade.grader == name]
        if len(own_steps) == len(own_grades):  # else some did not run, and we cannot tell which
            for step, grade in zip(own_steps, own_grades, strict=True):
                if grade.status != "ungraded":
                    grades[fingerprint([test, step.fingerprint])] = replace(grade, usage=None)
    return dict(sorted(_plain(grades).items()))


def _hash_question(case: Case) -> str | None:
    """Returns a hash of what the agent was given, if masks hide a part of that."""
    text = encode_sorted(_plain([case.input, case.turns, case.events, case.fixture])).decode()
    return None if mask_json(text) == text else fingerprint(text)


def check_question(case: Case, trace: Trace) -> Trace:
    """Returns the trace, as our failure if it answers a question with another secret in it."""
    if _hash_question(case) in (None, (trace.grades_before_masking or {}).get("question")):
        return trace
    cause = "a secret in the case's input has changed; run the agent again"
    return replace(trace, failure="harness", error=cause)


def recall_conduct(trace: Trace, test: str) -> ToolStats | None:
    """Returns the tally of actions that the real values gave under this test."""
    kept = (trace.grades_before_masking or {}).get(test)
    return msgspec.convert(kept, ToolStats) if kept else None


def adapt_step(step: BoundGrader, case: Case, trace: Trace, test: str) -> BoundGrader:
    """Returns a step that gives the grade of the real values, or none where that is unknown."""
    if kept := (trace.grades_before_masking or {}).get(fingerprint([test, step.fingerprint])):
        grade = msgspec.convert(kept, Grade)
    elif _may_read_a_mark(step, case, trace):
        grade = ungraded(_UNKNOWN)
    else:
        return step
    step = copy.copy(step)
    step.call = lambda *_: grade
    return step


def _may_read_a_mark(step: BoundGrader, case: Case, trace: Trace) -> bool:
    if step.grader.ignores_masks:
        return False
    values = step.grader.compared_values(case, trace)
    return values is None or any(MARK.search(str(value)) for value in values)
