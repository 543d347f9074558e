"""The `one_of` grader."""

from typing import Annotated, Any

from goldgate.core.shapes import doc
from goldgate.core.text import format_names, preview
from goldgate.graders.base import PASSED, failed
from goldgate.graders.equals import Classifier
from goldgate.graders.fields import as_list
from goldgate.graders.matching import matches, near_miss
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trial import Grade


class OneOf(Classifier, kw_only=True):
    """The answer equals one of the acceptable answers."""

    shorthand = "values"

    values: Annotated[
        list[Any] | None, doc("The acceptable answers, in place of the case's `expected`.")
    ] = None

    def read(self, expected: Any) -> list[Any]:
        if not (choices := as_list(expected)):
            raise BadInput("there is no acceptable answer", remedy="List at least one.")
        return choices

    def expected_class(self, case: Case) -> Any:
        return self.expectation(case)[0]

    def compare(self, expected: list[Any], answer: Any) -> Grade:
        if any(matches(choice, answer, self.normalize) for choice in expected):
            return PASSED
        hint = next(filter(None, (near_miss(choice, answer) for choice in expected)), "")
        choices = format_names([preview(choice, 60) for choice in expected])
        return failed(f"expected one of {choices}, got {preview(answer)}{hint}")
