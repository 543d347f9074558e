"""Tells apart, and checks, the records that arrive from production."""

import re
from typing import Any, NamedTuple, TypeVar

from goldgate.core.shapes import convert
from goldgate.core.text import preview
from goldgate.core.times import epoch, iso
from goldgate.files.spellings import read_label
from goldgate.production.records import LateDecision
from goldgate.records.errors import BadInput, suggest
from goldgate.records.review import Review
from goldgate.records.trace import Trace
from goldgate.tracing.recording_file import make_trace

T = TypeVar("T", Review, LateDecision)

_YEAR_9999 = 253_370_764_800
_LARGEST = 1e9  # seconds or money; one absurd value would swamp its hour's sums
_is_usual = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ").fullmatch
_VERDICTS = ("correct", "fix_appropriate", "time_acceptable")
_OF_A_TRACE = ("input", "output", "messages", "actions")
_HUMAN_REVIEW = {
    "root_cause_correct": "correct",
    "fix_appropriate": "fix_appropriate",
    "comments": "comment",
}


class IncidentRecord(NamedTuple):
    trace: Trace
    review: Review | None


def read_record(entry: Any) -> Trace | Review | LateDecision | IncidentRecord:
    if not isinstance(entry, dict):
        remedy = "Write one JSON object on each line."
        raise BadInput(f"expected an object, found {preview(entry, 60)}", remedy=remedy)
    if "incident_id" in entry and not ("id" in entry and "time" in entry):
        return _incident(entry)
    about_another = "trace" in entry or ("run" in entry and "case" in entry and "id" not in entry)
    if about_another and entry.keys().isdisjoint(_OF_A_TRACE):
        return _decision(entry) if "decision" in entry else _review(entry)
    return _trace(entry)


def _trace(entry: dict[str, Any]) -> Trace:
    trace = make_trace(entry)
    if not trace.id or trace.id.isspace():
        remedy = "Give a trace an 'id' and a 'time'. A review or a decision names its 'trace'."
        raise BadInput("the record has no 'id'", remedy=remedy)
    trace.time = _time(trace.time, "time")
    for name, amount in (("seconds", trace.seconds), ("cost", trace.usage and trace.usage.cost)):
        if amount and amount > _LARGEST:
            raise BadInput(f"'{name}' is {amount:g}, which is too large", remedy="Check its unit.")
    return trace


def _time(value: Any, key: str) -> str:
    """In UTC, so that one moment has one spelling."""
    try:
        if isinstance(value, str) and 0 <= (seconds := epoch(value.strip().upper())) < _YEAR_9999:
            return value if _is_usual(value) else iso(seconds)
    except (ValueError, OverflowError):
        pass
    cause = f"'{key}' is missing" if value is None else f"'{key}' cannot be {preview(value, 40)}"
    raise BadInput(cause, remedy="Write a time since 1970 as in 2026-01-17T02:17:00Z.")


def _strictly(entry: dict[str, Any], shape: type[T]) -> T:
    """A key that is misspelt would lose a verdict without a word."""
    for key in entry:
        if key not in shape.__struct_fields__:
            noun = "review" if shape is Review else "decision"
            cause = f"a {noun} has no key {preview(key, 40)}"
            raise BadInput(cause, remedy=suggest(key[:100], shape.__struct_fields__))
    fields = {key: read_label(value) if key in _VERDICTS else value for key, value in entry.items()}
    record = convert({key: value for key, value in fields.items() if value is not None}, shape)
    if record.time is not None:
        record.time = _time(record.time, "time")
    return record


def _decision(entry: dict[str, Any]) -> LateDecision:
    decision = _strictly(entry, LateDecision)
    if not decision.trace:
        raise BadInput("the decision names no trace", remedy="Set 'trace' to its trace's id.")
    if (decision.action or 0) < 0:
        raise BadInput("'action' is negative", remedy="Count the trace's actions from 0.")
    return decision


def _review(entry: dict[str, Any]) -> Review:
    review = _strictly(entry, Review)
    if not review.trace and not (review.run and review.case):
        raise BadInput("the review names no trace", remedy="Set 'trace' to its trace's id.")
    if all(getattr(review, key) is None for key in (*_VERDICTS, "cause", "comment", "expected")):
        remedy = "Add 'correct' for a review, or 'decision' for an approver's answer."
        raise BadInput("the review says nothing", remedy=remedy)
    if not 1 <= review.weight <= 1e6:
        raise BadInput(
            "'weight' is not from 1 to a million", remedy="Leave it out to count the review once."
        )
    return review


def _incident(entry: dict[str, Any]) -> IncidentRecord:
    rest = dict(entry)
    id, time = rest.pop("incident_id"), _time(rest.pop("timestamp", None), "timestamp")
    if type(id) not in (str, int) or not str(id).strip():
        raise BadInput(f"'incident_id' is {preview(id, 40)}", remedy="Give it text or a number.")
    human = rest.pop("human_review", None)
    if not isinstance(human, dict | None):
        remedy = "Write an object with root_cause_correct, or null if nobody has reviewed it."
        raise BadInput(f"'human_review' is {preview(human, 40)}", remedy=remedy)
    human = human or {}
    if human and "root_cause_correct" not in human:
        remedy = "Set it to true or false, or to null if it is not known yet."
        raise BadInput("'human_review' has no 'root_cause_correct'", remedy=remedy)
    ours = {"output": rest.pop("agent_prediction", None), "seconds": human.get("ttrc_seconds")}
    said = {key: human.get(theirs) for theirs, key in _HUMAN_REVIEW.items()}
    try:
        trace = _trace(rest | _given(ours) | {"id": id, "time": time})
        said = _given(said | {"correct": read_label(said["correct"])})
        review = _strictly(said | {"trace": trace.id, "time": time}, Review) if said else None
    except BadInput as error:
        for theirs, key in (*_HUMAN_REVIEW.items(), ("ttrc_seconds", "seconds")):
            if error.path == (key,) and theirs in human:
                error.path = ("human_review", theirs)
        raise
    return IncidentRecord(trace, review)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, "")}
