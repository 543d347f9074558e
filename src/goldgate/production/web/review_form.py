"""Turns the review form's fields into a review, and a review back into them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from goldgate.core.values import encode
from goldgate.production.disagreements import QUESTIONS, is_disputed
from goldgate.production.right_answer import read_expected
from goldgate.records.errors import BadInput, suggest
from goldgate.records.trial import Review

_ANSWERS = {"yes": True, "no": False, "": None}
_WORDS = {answer: word for word, answer in _ANSWERS.items()}


def read_review(
    form: dict[str, str], causes: list[str], earlier: Sequence[Review]
) -> dict[str, Any]:
    """Return the fields of the review that the form gives, after these earlier ones."""
    answers = {question: _read_yes_no(form, question) for question in QUESTIONS}
    if answers["correct"] is None:
        raise BadInput("the review has no verdict", remedy="Pick right or wrong.")
    cause = form.get("cause") or None
    if cause and cause not in (*causes, *(review.cause for review in earlier)):
        raise BadInput(f"'{cause}' is not one of the causes", remedy=suggest(cause, causes))
    if "cause" not in form and earlier and earlier[-1].correct == answers["correct"]:
        cause = earlier[-1].cause  # to agree with a review that one has not seen erases nothing
    return answers | {
        "cause": cause,
        "comment": form.get("comment", "").strip() or None,
        "expected": read_expected(form.get("expected", "")),
    }


def fill_form(earlier: Sequence[Review], reviewer: str) -> dict[str, str]:
    """Return the form as the reviewer last sent it, or else with the newest review's answers."""
    if not earlier:
        return {}
    own = [review for review in earlier if review.reviewer == reviewer]
    review = (own or earlier)[-1]
    form = {question: _WORDS[getattr(review, question)] for question in QUESTIONS}
    if is_disputed(earlier):  # an answer that is left open stands, so whoever settles must see it
        for other in reversed(earlier):
            form = {name: word or _WORDS[getattr(other, name)] for name, word in form.items()}
    form["comment"] = (review.comment or "") if own else ""
    if review.cause:
        form["cause"] = review.cause
    if review.expected is not None:
        form["expected"] = _format_expected(review.expected)
    return form


def _read_yes_no(form: dict[str, str], name: str) -> bool | None:
    if (word := form.get(name, "")) not in _ANSWERS:
        raise BadInput(f"'{name}' must be yes or no")
    return _ANSWERS[word]


def _format_expected(expected: Any) -> str:
    """Return text as it is if it reads back the same, and all else as JSON."""
    if isinstance(expected, str) and expected.isprintable():
        with suppress(BadInput):
            if read_expected(expected) == expected:
                return expected
    return encode(expected).decode()
