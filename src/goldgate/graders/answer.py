"""The common part of graders that hold the answer against an expectation."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from goldgate.core.shapes import doc
from goldgate.graders.base import Grader, failed
from goldgate.graders.fields import MISSING, check_field, expected_part, lacks, pick
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade


class AnswerGrader(Grader, kw_only=True):
    """The expectation is the `shorthand` option where that is set, else the case's `expected`.

    `read` and `compare` work on plain values, so they serve for any part of a trace.
    """

    field: Annotated[str | None, doc("A key or a JMESPath into the answer and `expected`.")] = None

    def read(self, expected: Any) -> Any:
        """The expectation in the form that `compare` takes. Raises BadInput if it is unusable."""
        return expected

    def compare(self, expected: Any, answer: Any) -> Grade:
        raise NotImplementedError

    def prepare(self, *, root: Path, timeout: float) -> None:
        if self.field is not None:
            check_field(self.field)
        self.needs()  # reads the grader's own expectation, so that a bad one is refused now

    @cached_property
    def _own(self) -> Any:
        option = self.shorthand or ""
        given = getattr(self, option, None)
        try:
            return None if given is None else self.read(given)
        except BadInput as error:
            raise error.under(option) from None

    def needs(self) -> str | None:
        return "expected" if self._own is None else None

    def reads_key(self, key: str) -> bool:
        return key == "expected" and self.needs() is not None

    def check(self, case: Case) -> None:
        try:
            self.expectation(case)
        except BadInput as error:
            raise error.under("expected") from None

    def expectation(self, case: Case) -> Any:
        if self._own is not None:
            return self._own
        return self.read(expected_part(case.expected, self.field))

    def answer(self, trace: Trace) -> Any:
        return trace.output if self.field is None else pick(trace.output, self.field)

    def grade(self, case: Case, trace: Trace) -> Grade:
        answer = self.answer(trace)
        if answer is MISSING:
            return failed(f"the answer {lacks(trace.output, self.field or '')}")
        return self.compare(self.expectation(case), answer)

    def compared_values(self, case: Case, trace: Trace) -> list[Any]:
        return [self.answer(trace)]
