"""The `regex` grader."""

import re
from typing import Annotated, Any

from goldgate.core.shapes import doc
from goldgate.core.text import preview, shorten
from goldgate.core.values import as_text
from goldgate.graders.answer import AnswerGrader
from goldgate.graders.base import PASSED, failed, ungraded
from goldgate.graders.time_limit import TooSlow, call_in_time
from goldgate.records.errors import BadInput
from goldgate.records.trial import Grade


class Regex(AnswerGrader, kw_only=True):
    """A regular expression matches somewhere in the answer."""

    shorthand = "pattern"
    expects = "pattern"
    built_in = True

    pattern: Annotated[
        str | None, doc("A Python regular expression, in place of the case's `expected`.")
    ] = None
    ignore_case: Annotated[bool, doc("Capitals and small letters match.")] = False

    def read(self, expected: Any) -> re.Pattern[str]:
        if expected in (None, "") or isinstance(expected, dict | list):
            raise BadInput(
                f"{preview(expected)} is not a pattern",
                remedy="Give a regular expression, in single quotes.",
            )
        try:
            return re.compile(str(as_text(expected)), re.IGNORECASE if self.ignore_case else 0)
        except (re.error, OverflowError, RecursionError) as error:
            raise BadInput(
                f"{preview(expected)} is not a valid regular expression: {error}",
                remedy="Correct it. A backslash before a special character makes it literal.",
            ) from None

    def compare(self, expected: re.Pattern[str], answer: Any) -> Grade:
        try:
            if answer is not None and call_in_time(_is_found, expected, as_text(answer)):
                return PASSED
        except TooSlow as error:
            return ungraded(f"/{shorten(expected.pattern, 80)}/ {error}")
        return failed(f"/{shorten(expected.pattern, 80)}/ does not match {preview(answer)}")


def _is_found(pattern: re.Pattern[str], text: str) -> bool:
    return pattern.search(text) is not None
