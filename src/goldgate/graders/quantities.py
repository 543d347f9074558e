"""Finds the numbers in a sentence, with their units."""

import re
from fractions import Fraction
from typing import NamedTuple

from goldgate.graders import units
from goldgate.graders.units import Unit, unit_named


class Quantity(NamedTuple):
    number: Fraction  # as written, in its own unit
    unit: Unit | None
    text: str
    next_word: str = ""  # what follows a number that has no known unit


_CURRENCY = "|".join(map(re.escape, [*units.SIGNS, *units.CURRENCIES]))
_NOT_NUMBERS = (
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?:Z|[+-][\d:]+)?)?",  # dates
    r"\d{1,4}/\d\d?/\d{1,4}",
    r"\d\d?(?::\d\d)+",  # times of day
    r"\d+(?:\.\d+){2,}(?:[/:]\d+)?",  # versions and addresses
    r"[0-9a-f]{8}(?:-[0-9a-f]{4,12}){4}",  # UUIDs
    r"[\d,]{300,}",
)
_TOKEN = re.compile(
    "|".join(_NOT_NUMBERS)
    + rf"""
    | (?P<sign>(?<![\w%)])[-\N{{MINUS SIGN}}])?
      (?:(?P<currency>{_CURRENCY})\ ?(?P<inner_sign>-)?)?
      (?P<digits>(?:\d{{1,3}}(?:[,\u00a0\u202f]\d{{3}})+(?!\d) | \d+ | (?<![\w.])(?=\.\d))
                 (?:\.\d{{1,300}})? (?:[eE][-+]?\d{{1,3}}(?!\w))?)
    | [A-Za-z_]\w*(?:[-.:]\w+)*  # a word, and with it the digits of ec2 or i-0ab
    """,
    re.VERBOSE | re.ASCII,
)
_SUFFIX = re.compile(
    r"(?P<gap>[ \u00a0\u202f-]?)(?P<word>[%$€£¥₹]|[A-Za-zµμ°]+(?:/[A-Za-z]+)?)(?P<rest>[\w]*)",
    re.ASCII,
)
_RUN_TOGETHER = re.compile(r"\b(?:\d{1,9}(?:ms|[dhms])){2,4}\b")  # 1h30m


def quantities(text: str, own_unit: str = "") -> list[Quantity]:
    """`own_unit` is a word to take as a unit although no table has it."""
    text = _RUN_TOGETHER.sub(lambda found: re.sub(r"(?<=\D)(?=\d)", " ", found[0]), text)
    found: list[Quantity] = []
    position = last_end = 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if not token["digits"]:
            continue
        quantity, position = _with_unit(text, token, own_unit)
        if quantity is None:
            continue
        between = text[last_end : token.start()]
        if found and between.strip() in ("", "and") and (whole := _joined(found[-1], quantity)):
            found[-1] = whole
        else:
            found.append(quantity)
        last_end = position
    return found


def _with_unit(text: str, token: re.Match[str], own_unit: str) -> tuple[Quantity | None, int]:
    """The quantity that a number starts, if it is not an identifier, and where it ends."""
    number = Fraction(re.sub(r"[,\s]", "", token["digits"]))
    if token["sign"] or token["inner_sign"]:
        number = -number
    unit = unit_named(token["currency"]) if token["currency"] else None
    end, next_word = token.end(), ""
    suffix = _SUFFIX.match(text, end)
    if suffix and not suffix["rest"] and (multiplier := _multiplier(suffix, unit is not None)):
        number, end = number * multiplier, suffix.end()
        suffix = _SUFFIX.match(text, end)
    if suffix:
        word = suffix["word"]
        named = Unit(word) if word == own_unit else unit_named(word)
        # In "$5 CAD" the code says which dollar it is.
        if named and not suffix["rest"] and (unit is None or word in units.CURRENCIES):
            unit, end = named, suffix.end()
        elif suffix["gap"]:
            next_word = word
        else:
            return None, suffix.end()  # 3rd, 5xx, 2xlarge
    return Quantity(number, unit, text[token.start() : end], next_word), end


def _multiplier(suffix: re.Match[str], is_money: bool) -> int | None:
    word = suffix["word"]
    if not suffix["gap"] and (is_money or word in ("k", "M")):
        return units.MONEY_MULTIPLIERS.get(word.lower())
    return units.MULTIPLIERS.get(word.lower())


def _joined(first: Quantity, second: Quantity) -> Quantity | None:
    """The one duration that two parts make, as in 1 h 30 min."""
    large, small = first.unit, second.unit
    if not (large and small and large.dimension == small.dimension == units.TIME):
        return None
    if small.scale >= large.scale or not 0 <= second.number * small.scale < large.scale:
        return None
    number = first.number * large.scale / small.scale + second.number
    return Quantity(number, small, f"{first.text} {second.text}")
