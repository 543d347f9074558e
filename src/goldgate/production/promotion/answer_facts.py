"""Finds what an answer says, as keywords, and makes wrong answers from it to try them on."""

import re
from collections.abc import Iterator
from typing import Any

from goldgate.core.values import as_text
from goldgate.graders.answer import decode_if_json, iter_texts
from goldgate.production.names import FILLER

_SHORT = 60
_MOST_WORDS = 8
_NUMBER = r"[\w.%+-]+@[\w.-]*\w|(?<![\w.,:/-])[\w-]{0,40}\d(?:[\w.,:/-]{0,60}\w)?"
_UNIT = r"(?<=\d )(?:business )?(second|minute|hour|day|week|month|year)(?=s?\b)"
_PROPER = r"(?<=[\w,;] )[A-Z][^\W\d_]{1,40}\b"
_NOT = r"(?:\b(?:not|never|cannot|no|unable to)|n['\u2019]t)"
_UP_TO_TWO_WORDS = r"(?: \w+){0,2}? "
# Words that state an outcome, each with one that states another.
_OPPOSITES = dict(
    re.findall(
        r"(\w+)/(\w+)",
        "shipped/cancelled delivered/lost approved/denied accepted/rejected confirmed/cancelled "
        "refunded/charged paid/unpaid sent/withheld succeeded/failed successful/failed found/lost "
        "available/unavailable eligible/ineligible valid/invalid active/inactive open/closed "
        "enabled/disabled allowed/forbidden increased/decreased resolved/unresolved true/false "
        "healthy/unhealthy completed/pending granted/declined booked/canceled added/removed",
    )
)
_OPPOSITES = {other: word for word, other in _OPPOSITES.items()} | _OPPOSITES
_OUTCOME = rf"(?i:\b(?:{'|'.join(_OPPOSITES)})\b)"


def key_facts(answer: Any) -> list[str]:
    """Return what a rewording would keep: short values, and the numbers, names and outcomes."""
    facts: list[str] = []
    for text in filter(None, map(str.strip, iter_texts(decode_if_json(answer)))):
        if len(text) <= _SHORT and not (" " in text and re.search(_NUMBER, text)):
            facts.append(text.rstrip(".!") or text)
            continue
        found = [each for form in (_NUMBER, _UNIT, _PROPER) for each in re.findall(form, text)]
        facts += found + _find_claims(text, found)
    return list({fact.lower(): fact for fact in facts}.values())


def forbid_negation(answer: Any) -> list[dict[str, Any]]:
    """Return a grader that fails "has not shipped", in which the keyword "shipped" is found too."""
    text = "\n".join(iter_texts(decode_if_json(answer)))
    words = _find_affirmed(text)
    pattern = rf"(?is)\A(?!.*{_NOT}{_UP_TO_TWO_WORDS}(?:{'|'.join(words)})\b)"
    return [{"regex": {"pattern": pattern, "name": "not_negated"}}] if words else []


def make_wrong_answers(answer: Any) -> Iterator[tuple[str, Any]]:
    """Yield answers that differ from this one in one thing that it says, each with that change."""
    answer = decode_if_json(answer)
    text = "\n".join(iter_texts(answer))
    numbers = [found for found in re.findall(_NUMBER, text) if "@" not in found]
    changes = [(old, re.sub(r"\d", lambda d: str(9 - int(d[0])), old)) for old in numbers]
    changes += [(old, "Zzyzx") for old in re.findall(_PROPER, text)]
    changes += [(old, _OPPOSITES[old.lower()]) for old in re.findall(_OUTCOME, text)]
    changes += [(old, f"not {old}") for old in _find_affirmed(text)]
    changes += [(old, old.split()[-1]) for old in _find_negated(text)]
    for old, new in dict.fromkeys(changes):
        yield (
            f"'{new}' for '{old}'",
            _substitute(answer, rf"(?i)(?<![^\W\d_]){re.escape(old)}", new),
        )
    yield "no answer", ""


def _find_claims(text: str, facts: list[str]) -> list[str]:
    """Return the outcomes that the text states or denies, or else its first words of substance."""
    if claims := _find_negated(text) + _find_affirmed(text):
        return claims
    rest = re.sub(_NUMBER, "", text)
    words = re.findall(rf"(?i)(?:\w*{_NOT} )?[^\W\d_]{{3,40}}", rest)
    known = {fact.lower() for fact in facts} | FILLER
    return [word for word in words if {word.lower(), word[:-1]}.isdisjoint(known)][:_MOST_WORDS]


def _find_negated(text: str) -> list[str]:
    return re.findall(rf"(?i)\b\w*?{_NOT}{_UP_TO_TWO_WORDS}{_OUTCOME}", text)


def _find_affirmed(text: str) -> list[str]:
    """Return the words of outcome that the text has and nowhere negates."""
    words = dict.fromkeys(word.lower() for word in re.findall(_OUTCOME, text))
    return [w for w in words if not re.search(rf"(?i){_NOT}{_UP_TO_TWO_WORDS}{w}\b", text)]


def _substitute(value: Any, pattern: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _substitute(item, pattern, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, pattern, new) for item in value]
    return value if value is None else re.sub(pattern, lambda _: new, as_text(value))
