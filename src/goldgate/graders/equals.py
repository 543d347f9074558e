"""Graders that want one exact answer, or one of a few."""

from functools import cached_property
from typing import Annotated, Any

from goldgate.core.secrets import redact
from goldgate.core.shapes import doc
from goldgate.graders.answer import AnswerGrader
from goldgate.graders.base import PASSED, failed
from goldgate.graders.fields import MISSING
from goldgate.graders.matching import Normalize, difference, kind_of, matches, normalized
from goldgate.records.case import Case
from goldgate.records.labels import label_of
from goldgate.records.trace import Trace
from goldgate.records.trial import NO_ANSWER, Grade


class Classifier(AnswerGrader, kw_only=True):
    """A grader whose answers are classes, so that precision and recall mean something."""

    normalize: Normalize = False

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """The suite's own spelling of each class, by its normalised form."""
        return {}

    def check(self, case: Case) -> None:
        super().check(case)
        if self.normalize:
            value = self.expected_class(case)
            self._spellings.setdefault(label_of(normalized(value, self.normalize)), label_of(value))

    def expected_class(self, case: Case) -> Any:
        return self.expectation(case)

    def wrong_label(self, trace: Trace, expected: str | None) -> str:
        """The label of an answer that did not pass. It never equals the expected one."""
        answer = self.answer(trace)
        if answer is MISSING:
            return NO_ANSWER
        label = label_of(answer)
        if self.normalize:
            # A wrong "Spam." must count against the precision of "spam".
            label = self._spellings.get(label_of(normalized(answer, self.normalize)), label)
        return redact(f"{label} (as {kind_of(answer)})" if label == expected else label)


class Equals(Classifier, kw_only=True):
    """The answer equals the expected value, as JSON."""

    shorthand = "value"
    expects = "answer"
    built_in = True

    value: Annotated[Any, doc("The right answer, in place of the case's `expected`.")] = None

    def compare(self, expected: Any, answer: Any) -> Grade:
        if matches(expected, answer, self.normalize):
            return PASSED
        return failed(difference(expected, answer, self.normalize))

    def example_answers(self, case: Case) -> list[Any]:
        return [self.expectation(case)]
