"""Puts a right answer into the form that a suite's graders read."""

import re
from typing import Any

from goldgate.core.values import as_text
from goldgate.graders.answer import MISSING, decode_if_json, iter_texts, pick
from goldgate.graders.bound import BoundGrader, find_unread_keys

_FACT = r"[\w.%+-]+@[\w.-]*\w|(?<![\w.,:/-])[\w-]{0,40}\d(?:[\w.,:/-]{0,60}\w)?"
_MOST_FACTS = 8
_SHORT = 60


def key_facts(answer: Any) -> list[str]:
    """What a rewording would keep: short values, and the numbers, ids and addresses in prose."""
    facts: list[str] = []
    for text in filter(None, map(str.strip, iter_texts(decode_if_json(answer)))):
        found = re.findall(_FACT, text) if " " in text or len(text) > _SHORT else []
        facts += found or ([text.rstrip(".!") or text] if len(text) <= _SHORT else [])
    return list(dict.fromkeys(facts))[:_MOST_FACTS]


def readers(steps: list[BoundGrader]) -> list[BoundGrader]:
    return [step for step in steps if step.needs == "expected"]


def from_good_answer(output: Any, steps: list[BoundGrader]) -> dict[str, Any]:
    """The case's `expected`, or else a grader of its own."""
    if output is None:
        return {}
    if not (reading := readers(steps)):
        facts = key_facts(output)
        own = {"graders": [{"contains": facts}]} if facts else {}
        return own | ({"expected": output} if _has_code(steps) else {})
    fields = [step.grader.answer_field() for step in reading]
    if None in fields:
        return {"expected": _for_graders(output, reading)}
    expected: dict[str, Any] = {}
    for field in dict.fromkeys(filter(None, fields)):
        if (value := pick(output, field)) is MISSING or "[" in field:
            return {"expected": _without_unread(output, reading)}
        _put(
            expected,
            field,
            _for_graders(value, [s for s in reading if s.grader.answer_field() == field]),
        )
    return {"expected": expected}


def from_correction(right: Any, output: Any, steps: list[BoundGrader]) -> dict[str, Any]:
    if isinstance(right, dict) and right.get("escalate") is True:
        return {"escalate": True}
    if not (reading := readers(steps)):
        if isinstance(right, dict) and right:
            own: list[Any] = [{"equals": {"field": key}} for key in right]
        else:
            # As a keyword, "approved" would be found in "not approved".
            loose = isinstance(output, dict) or len(as_text(output).split()) > 3
            own = ["contains" if loose and not isinstance(right, bool) else "equals"]
        return {"expected": right, "graders": own}
    fields = list(dict.fromkeys(step.grader.answer_field() for step in reading))
    if len(fields) == 1 and fields[0] and not isinstance(right, dict):
        return {"expected": _put({}, fields[0], right)}
    if isinstance(right, dict) and any(f and pick(right, f) is not MISSING for f in fields):
        # What the correction does not speak of was right.
        before = from_good_answer(output, steps).get("expected")
        expected = before | right if isinstance(before, dict) else right
        others = [step for step in steps if step.reads_expected]
        own = [{"equals": {"field": key}} for key in find_unread_keys(expected, others)]
        return {"expected": expected, "graders": own}
    return {"expected": right}


def _without_unread(output: Any, reading: list[BoundGrader]) -> Any:
    if not (unread := find_unread_keys(output, reading)):
        return output
    return {key: value for key, value in decode_if_json(output).items() if key not in unread}


def _has_code(steps: list[BoundGrader]) -> bool:
    """A team's own grader may read `expected` without saying so."""
    return any(step.grader.runs_user_code for step in steps)


def _for_graders(value: Any, steps: list[BoundGrader]) -> Any:
    forms = {step.grader.expects for step in steps}
    if forms == {"choices"}:
        return [value]
    if "keywords" in forms and "answer" not in forms:
        return key_facts(value) or value
    if forms == {"pattern"}:
        return re.escape(as_text(value))
    return value


def _put(into: dict[str, Any], field: str, value: Any) -> dict[str, Any]:
    *parents, last = field.split(".")
    inner = into
    for key in parents:
        inner = inner.setdefault(key, {})
    inner[last] = value
    return into
