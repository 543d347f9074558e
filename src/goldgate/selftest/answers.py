"""The answer that a case asks for, and whether another answer amounts to it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from goldgate.core.values import UntypedText
from goldgate.graders.answer import AnswerGrader
from goldgate.graders.base import Grader
from goldgate.graders.contains import Contains
from goldgate.graders.equals import Equals
from goldgate.graders.fields import MISSING, parsed, pick, texts_in
from goldgate.graders.matching import matches, normalized
from goldgate.graders.number import Number
from goldgate.graders.one_of import OneOf
from goldgate.graders.same_items import SameItems
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.labels import canonical

_PLAIN_PATH = re.compile(r"[\w -]+(\.[\w -]+)*")
_NEAR = 20  # a number within a twentieth of the expected one may rightly be tolerated


class Ideal(NamedTuple):
    value: Any = None
    built: bool = False
    keywords: tuple[str, ...] = ()  # it is these joined, which no agent would really say


def field_of(grader: Grader) -> str | None:
    return getattr(grader, "field", None)


def fields_of(graders: Iterable[Grader]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(field_of, graders))))


def ideal_answer(graders: Iterable[Grader], case: Case) -> Ideal:
    """From the graders that apply to the case. A reference function's value is in `expected`."""
    by_field: dict[str | None, list[Grader]] = defaultdict(list)
    for grader in graders:
        if isinstance(grader, AnswerGrader) or grader.costly:
            by_field[field_of(grader)].append(grader)
    try:
        parts = {field: _satisfying(own, case, field) for field, own in by_field.items()}
    except BadInput:  # a reference function's value that its grader cannot use
        return Ideal()
    whole = parts.pop(None, None)
    if whole and (whole.built or not parts):
        return whole
    value = parsed(case.expected)
    for field, part in parts.items():
        value = placed(value, field, part.value) if part.built else value
    keywords = tuple(word for part in parts.values() for word in part.keywords)
    built = value is not None and all(part.built for part in parts.values())
    return Ideal(value if parts else case.expected, built, keywords)


def _satisfying(graders: Sequence[Grader], case: Case, field: str | None) -> Ideal:
    expected = case.expected if field is None else pick(case.expected, field)
    keywords: list[str] = []
    is_pattern = False
    for grader in sorted(graders, key=lambda each: each.needs() is None):  # the case's word first
        reads_case = grader.needs() is not None
        if isinstance(grader, Equals | SameItems):
            return Ideal(grader.expectation(case), True)
        if isinstance(grader, OneOf) and (reads_case or case.expected is None):
            return Ideal(grader.expectation(case)[0], True)
        if isinstance(grader, Number):
            return Ideal(expected if reads_case else grader.value, True)
        if isinstance(grader, Contains):
            keywords += grader.expectation(case)
        elif isinstance(grader, AnswerGrader):
            is_pattern |= reads_case
    listed = any(isinstance(each, Contains) and each.needs() for each in graders)
    if listed or is_pattern or expected is None or expected is MISSING:
        return Ideal(" ".join(keywords), True, tuple(keywords)) if keywords else Ideal()
    if isinstance(expected, list) and expected and any(each.costly for each in graders):
        return Ideal(expected[0], True)  # a judge reads a list as several right answers
    return Ideal(expected, True)


def placed(whole: Any, field: str | None, value: Any) -> Any:
    """A copy with the value at `field`. Nothing can be put at a JMESPath that computes."""
    if field is None:
        return value
    old = whole if isinstance(whole, dict) else {}
    if field in old:
        return old | {field: value}
    if not _PLAIN_PATH.fullmatch(field):
        return whole
    key, _, rest = field.partition(".")
    return old | {key: placed(old.get(key), rest or None, value)}


def typed(value: Any) -> Any:
    """With a table's cells read as the numbers and booleans that they spell."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    return value.typed() if isinstance(value, UntypedText) else value


def amounts_to(expected: Any, answer: Any) -> bool:
    """Asks no grader, so that one which accepts too much cannot vouch for itself."""
    if matches(expected, answer, True):
        return True
    expected, answer = typed(parsed(expected)), typed(parsed(answer))
    if isinstance(expected, dict):
        return isinstance(answer, dict) and all(
            key in answer and amounts_to(item, answer[key]) for key, item in expected.items()
        )
    if isinstance(expected, list):
        if isinstance(answer, list) and _unordered(expected) == _unordered(answer):
            return True
        return any(matches(choice, answer, True) for choice in expected)
    if is_number(expected) and is_number(answer):
        return bool(abs(expected - answer) * _NEAR <= abs(expected))
    return False


def _unordered(items: list[Any]) -> list[bytes]:
    return sorted(canonical(normalized(item)) for item in items)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def words_of(value: Any) -> str:
    """Its words between single spaces, so that `in` finds whole words only."""
    words = re.findall(r"\w+(?:[.'-]\w+)*", " ".join(texts_in(value)).casefold())
    return f" {' '.join(words)} "
