"""The `contains` grader."""

from typing import Annotated, Any, Literal, Self

import msgspec

from goldgate.core.shapes import doc
from goldgate.core.text import format_names, pluralize, preview
from goldgate.core.values import UntypedText
from goldgate.graders.answer import AnswerGrader
from goldgate.graders.base import PASSED
from goldgate.graders.fields import expected_texts, texts_in
from goldgate.records.case import Case
from goldgate.records.trial import Grade


class Contains(AnswerGrader, kw_only=True):
    """The answer holds the keywords."""

    shorthand = "keywords"
    expects = "keywords"
    built_in = True

    keywords: Annotated[
        str | list[str] | None, doc("What to look for, in place of the case's `expected`.")
    ] = None
    require: Annotated[
        Literal["all", "any"] | Annotated[float, msgspec.Meta(gt=0, le=1)],
        doc("all, any, or the share of the keywords that must be there."),
    ] = "all"
    ignore_case: Annotated[bool, doc("Capitals and small letters match.")] = True

    @classmethod
    def from_options(cls, options: Any) -> Self:
        if isinstance(options, dict) and isinstance(options.get("require"), UntypedText):
            options = options | {"require": options["require"].typed()}  # as in 0.50
        return super().from_options(options)

    def read(self, expected: Any) -> list[str]:
        return expected_texts(expected, "keyword")

    def compare(self, expected: list[str], answer: Any) -> Grade:
        # Keys are left out: {"refund": false} does not speak of a refund.
        text = "\n".join(map(self._folded, texts_in(answer)))
        missing = [keyword for keyword in expected if self._folded(keyword) not in text]
        if not missing:
            return PASSED
        found = len(expected) - len(missing)
        share = found / len(expected)
        reason = f"missing {format_names([preview(keyword, 60) for keyword in missing], 10)}"
        if len(expected) > 1:
            wanted = self.require if isinstance(self.require, str) else f"{self.require * 100:g}%"
            reason += (
                f" (found {found} of {pluralize(len(expected), 'keyword')}, {wanted} required)"
            )
        if isinstance(self.require, str):
            enough = self.require == "any" and found > 0
        else:
            enough = share >= self.require
        return Grade("pass" if enough else "fail", share, reason)

    def example_answers(self, case: Case) -> list[Any]:
        return [" ".join(self.expectation(case))]

    def _folded(self, text: str) -> str:
        return " ".join((text.casefold() if self.ignore_case else text).split())
