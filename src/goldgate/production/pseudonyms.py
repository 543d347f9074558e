"""Replaces personal data with lookalikes, the same way wherever it stands."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from goldgate.core.secrets import redact
from goldgate.graders.fields import parsed
from goldgate.graders.personal_data import KINDS, mod_97
from goldgate.production.lookalikes import STREET_WORDS, Pseudonymizer
from goldgate.production.personal_fields import is_amount, kind_under, spelling

_STREETS = "|".join(STREET_WORDS.split())
# Looser than the leak check: a card with a wrong digit, or half an address, is still someone's.
_SHAPES = [
    ("email", r"(?<![\w.%+-])[\w.%+-]{1,64}@{1,2}(?![\d.]+(?![\w-]))[\w.-]{0,200}\w"),
    ("iban", KINDS["iban"][1]),
    ("card", KINDS["card"][1]),
    ("words", KINDS["ssn"][1]),
    ("ip", r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)"),
    ("ip", r"(?<![\w:])[0-9a-fA-F]{4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])"),
    ("phone", KINDS["phone"][1]),
    (
        "address",
        rf"(?<![\w.,$])\d{{1,5}}[A-Za-z]? (?:[A-Z][\w'.-]{{1,30}} ){{1,3}}(?i:{_STREETS})\b",
    ),
    ("address", r"\b[A-ZÄÖÜ][\w-]{2,30}(?:straße|strasse|str\.|weg|platz|gasse|straat) \d{1,4}\b"),
]
_NUMBERED = (
    r"(?i:\b(?:order|account|invoice|reservation|booking|customer)"
    r"(?: (?:number|no\.?|id))?(?: is)?[ :#]{1,3})((?=[\w-]{0,40}\d)\w[\w-]{1,40})(?![.,]\d)"
    r"|\b((?:ORD|ORDER|INV|ACC|ACCT|CUST|CUS|TXN)[-_]?\d[\w-]{0,40})"
)
_TITLES = frozenset(["mr", "mrs", "ms", "dr", "the", "and", "of", "inc", "ltd", "llc", "gmbh"])
Span = tuple[int, int, str]


class Pseudonyms:
    """Call `learn` on all that belongs together, and then `apply` on each part."""

    def __init__(
        self, key: bytes, *, keep: Collection[str] = (), mask: Collection[str] = ()
    ) -> None:
        self._like = Pseudonymizer(key)
        self._keep, self._mask = set(map(spelling, keep)), set(map(spelling, mask))
        self._known: dict[str, str] = {}
        self._kept: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        self.replaced: set[str] = set()  # the original values
        self.fields: set[str] = set()  # those of `keep` and `mask` that were met

    def learn(self, value: Any, key: str = "", rule: str | None = None) -> None:
        """Notes the values that only their key gives away, to know them in running text."""
        self._pattern = None
        if key in self._keep or key in self._mask:
            rule = "keep" if key in self._keep else "mask"
            self.fields.add(key)
        value = parsed(value)
        if isinstance(value, dict):
            for name, item in value.items():
                self._learn_text(name, key, None, only="identifier")  # as in {orders: {A1: ...}}
                self.learn(item, spelling(name), rule)
        elif isinstance(value, list):
            for item in value:
                self.learn(item, key, rule)
        elif isinstance(value, str) or type(value) is int:
            self._learn_text(str(value).strip(), key, rule)

    def _learn_text(self, text: str, key: str, rule: str | None, only: str | None = None) -> None:
        shapes = list(self._shapes(text))
        if rule == "keep":
            self._kept.update([text, *(text[start:end] for start, end, _ in shapes)])
            return
        for found in re.finditer(_NUMBERED, text):
            if kind_under("order", number := found[1] or found[2]):
                self._known.setdefault(number, self._like.identifier(number))
        kind = kind_under(key, text) or ("words" if rule else None)
        whole = any(end - start == len(text) for start, end, _ in shapes)
        if not kind or whole or only not in (None, kind) or not any(map(str.isalnum, text)):
            return
        if kind == "words":
            self._learn_words(text, by_word=rule is None)
        else:
            self._known.setdefault(text, getattr(self._like, kind)(text))

    def _learn_words(self, text: str, *, by_word: bool) -> None:
        words = re.findall(r"[^\W\d_]{2,}", text) if by_word else []
        forms = [text, text.upper(), *([text.lower()] if len(words) > 1 else [])]
        for word in words:
            if word.lower() not in _TITLES:
                forms += [word.title(), word.upper()] if len(word) > 2 else [word.title()]
        self._known.update({form: self._like.words(form) for form in forms})

    def apply(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {self.text(k): self.apply(item, spelling(k)) for k, item in value.items()}
        if isinstance(value, list):
            return [self.apply(item, key) for item in value]
        if is_amount(key) and key not in self._mask and str(value).isdecimal():
            return value
        if type(value) is int:
            new = self.text(str(value))
            return int(new) if new.removeprefix("-").isdecimal() else value
        if not isinstance(value, str):
            return value
        if (inside := parsed(value)) is not value and not value.lstrip().startswith("`"):
            new = self.apply(inside, key)  # as text, an escape such as \n would hide a word's start
            return value if new == inside else json.dumps(new, ensure_ascii=False)
        return self.text(value)

    def text(self, text: str) -> str:
        spans = [*self._shapes(text), *self._recurrences(text)]
        parts, at = [], 0
        for start, end, new in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= at:
                old = text[start:end]
                new = old if old in self._kept else new
                self.replaced.update([old] if new != old else [])
                parts += [text[at:start], new]
                at = end
        return redact("".join(parts) + text[at:])

    def _recurrences(self, text: str) -> Iterator[Span]:
        if not (self._known or self._kept):
            return
        if self._pattern is None:
            kept = (value for value in self._kept if 0 < len(value) <= 200)
            values = sorted({*self._known, *kept}, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(_as_a_token, values)) or "(?!)")
        for found in self._pattern.finditer(text):
            yield found.start(), found.end(), self._known.get(found[0], found[0])

    def _shapes(self, text: str) -> Iterator[Span]:
        for kind, pattern in _SHAPES:
            for found in re.finditer(pattern, text):
                old = _iban_in(found[0]) if kind == "iban" else found[0]
                if kind in ("card", "iban") and not old.isascii():
                    continue
                if old and (kind not in ("email", "phone") or KINDS[kind][2](old)):
                    yield found.start(), found.start() + len(old), getattr(self._like, kind)(old)


def _as_a_token(value: str) -> str:
    if value.isdecimal():  # but not as an amount, nor as part of a date
        return rf"(?<![\w$€£])(?<!\d[.,/:-]){value}(?!\w|[.,/:-]\d| ?(?:[€%]|USD|EUR|GBP))"
    if not value.isascii() and value.lower() == value.upper():  # a script with no spaces
        return re.escape(value)
    return rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"


def _iban_in(text: str) -> str:
    """The match may have run on into a word in capitals, such as EUR."""
    groups = text.split()
    for end in range(len(groups), 0, -1):
        if len(iban := "".join(groups[:end])) >= 15 and mod_97(iban) == 1:
            return " ".join(groups[:end])
    text = re.sub(r"(?: [A-Z]+)+$", "", text)
    return text if len(text) >= 15 else ""
