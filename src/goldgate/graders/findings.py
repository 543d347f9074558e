"""Turns whatever users' graders return or raise into a valid grade."""

from pathlib import Path

import msgspec

from goldgate.core.shapes import convert
from goldgate.core.text import preview
from goldgate.core.user_code import last_line_of
from goldgate.core.values import to_json
from goldgate.graders.base import PASSED, failed, ungraded
from goldgate.records.errors import BadInput, describe, spell_path
from goldgate.records.trial import Grade

DEFAULT_THRESHOLD = 0.5


def grade_of_result(result: object, who: str, threshold: float) -> Grade:
    if isinstance(result, Grade):
        return _validated(result, who)
    value = to_json(result, lenient=True)  # NumPy's booleans and numbers become Python's
    if isinstance(value, bool):
        return PASSED if value else failed(f"{who} returned False")
    if isinstance(value, int | float) and 0 <= value <= 1:
        if value >= threshold:
            return Grade("pass", float(value))
        return failed(f"{who} scored {value:g}, below the threshold of {threshold:g}", float(value))
    shown = repr(result) if result is None or type(result) is float else preview(value)
    return ungraded(f"{who} returned {shown}; return a bool, a score from 0 to 1, or a Grade")


def grade_of_error(error: BaseException, who: str, root: Path) -> Grade:
    place = last_line_of(error, root)
    if isinstance(error, AssertionError):
        message = describe(error).partition(": ")[2]
        return failed(f"{who}: {message or 'an assertion failed'}{place}")
    return ungraded(f"{who} raised {describe(error)}{place}")


def _validated(given: Grade, who: str) -> Grade:
    try:
        grade = convert(to_json(msgspec.structs.asdict(given), lenient=True), Grade)
    except BadInput as error:
        return ungraded(
            f"{who} returned a Grade with a bad {spell_path(error.path)}: {error.cause}"
        )
    if grade.score is not None and not 0 <= grade.score <= 1:
        return ungraded(f"{who} returned a Grade with the score {grade.score:g}, outside 0 to 1")
    if grade.status != "pass" and not grade.reason:
        grade.reason = f"{who} gave no reason"
    return grade
