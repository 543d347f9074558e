"""The `same_items` grader."""

from collections import Counter
from typing import Annotated, Any

from goldgate.core.shapes import doc
from goldgate.core.text import format_names, preview
from goldgate.core.values import UntypedText
from goldgate.graders.answer import AnswerGrader
from goldgate.graders.base import PASSED, failed
from goldgate.graders.fields import parsed
from goldgate.graders.matching import Normalize, kind_of, matches, near_miss, normalized
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.labels import canonical
from goldgate.records.trial import Grade


class SameItems(AnswerGrader, kw_only=True):
    """The answer lists the expected items, each as often, in any order."""

    shorthand = "items"
    built_in = True

    items: Annotated[list[Any] | None, doc("The items, in place of the case's `expected`.")] = None
    normalize: Normalize = False

    def read(self, expected: Any) -> list[Any]:
        items = parsed(expected)
        if not isinstance(items, list):
            raise BadInput(
                f"{preview(expected)} is not a list",
                remedy="Give a list, or set `field` to the key that holds it.",
            )
        return items

    def compare(self, expected: list[Any], answer: Any) -> Grade:
        answer = parsed(answer)
        if not isinstance(answer, list):
            return failed(f"expected a list, got {kind_of(answer)}: {preview(answer)}")
        left = Counter(map(self._key, answer))
        missing = []
        # Untyped text can match more than one item, so it takes what the others leave.
        for item in expected:
            if not _holds_untyped(item) and left[key := self._key(item)]:
                left[key] -= 1
            else:
                missing.append(item)
        extra = []
        for item in answer:
            if left[key := self._key(item)]:
                left[key] -= 1
                extra.append(item)
        missing = [i for i in missing if not (_holds_untyped(i) and self._take(i, extra))]
        if not missing and not extra:
            return PASSED
        reason = "; ".join(
            f"{word} {format_names([preview(item, 60) for item in items])}"
            for word, items in (("missing", missing), ("extra", extra))
            if items
        )
        hint = near_miss(missing[0], extra[0]) if missing and extra else ""
        matched = len(expected) - len(missing)
        return failed(reason + hint, matched / (len(expected) + len(extra)))

    def example_answers(self, case: Case) -> list[Any]:
        return [self.expectation(case)]

    def _key(self, item: Any) -> bytes:
        return canonical(normalized(item, self.normalize) if self.normalize else item)

    def _take(self, item: Any, pool: list[Any]) -> bool:
        for index, other in enumerate(pool):
            if matches(item, other, self.normalize):
                del pool[index]
                return True
        return False


def _holds_untyped(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return (
        any(map(_holds_untyped, value))
        if isinstance(value, list)
        else isinstance(value, UntypedText)
    )
