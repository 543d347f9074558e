"""The answer that a case asks for, and whether another answer amounts to it."""

import re
from typing import Any

from goldgate.core.values import UntypedText
from goldgate.graders.answer import decode_if_json, iter_texts
from goldgate.graders.matching import matches, normalize_value
from goldgate.records.trial import encode_canonical

_NEAR = 20  # a number within a twentieth of the expected one may rightly be tolerated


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
    expected, answer = typed(decode_if_json(expected)), typed(decode_if_json(answer))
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
    return sorted(encode_canonical(normalize_value(item)) for item in items)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def words_of(value: Any) -> str:
    """Its words between single spaces, so that `in` finds whole words only."""
    words = re.findall(r"\w+(?:[.'-]\w+)*", " ".join(iter_texts(value)).casefold())
    return f" {' '.join(words)} "
