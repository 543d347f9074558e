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
    expects = "choices"
    built_in = True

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

    def example_answers(self, case: Case) -> list[Any]:
        if self.needs() is None and case.expected is not None:
            return []  # its own list only says which answers are allowed, not which is right
        return list(self.expectation(case))
