"""The `number` grader, and finding the numbers in a sentence with their units."""

import re
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from goldgate.core.shapes import NonNegative, Share, doc
from goldgate.core.text import format_names, preview, shorten
from goldgate.graders.answer import AnswerGrader, pick_expected
from goldgate.graders.base import PASSED, failed
from goldgate.graders.matching import describe_type
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trial import Grade


class Unit(NamedTuple):
    dimension: str
    scale: Fraction = Fraction(1)  # in bytes, seconds or wholes


class Quantity(NamedTuple):
    number: Fraction  # as written, in its own unit
    unit: Unit | None
    text: str
    next_word: str = ""  # what follows a number that has no known unit


TIME = "time"
PERCENT = Unit("percent", Fraction(1, 100))

SIGNS = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
CURRENCIES = ("USD", "EUR", "GBP", "JPY", "INR", "CAD", "AUD", "NZD", "CHF", "CNY", "BRL", "MXN")

MULTIPLIERS = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# Only after a currency, since 5m is otherwise minutes and 5B bytes.
MONEY_MULTIPLIERS = {"k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}

_SECONDS = {
    "ns nanosecond": Fraction(1, 10**9),
    "us µs μs microsecond": Fraction(1, 10**6),
    "ms msec millisecond": Fraction(1, 1000),
    "s sec second": Fraction(1),
    "m min minute": Fraction(60),
    "h hr hour": Fraction(3600),
    "d day": Fraction(86400),
    "wk week": Fraction(604800),
}
_MONEY_WORDS = {"dollar": "USD", "euro": "EUR", "yen": "JPY", "rupee": "INR"}


_CURRENCY = "|".join(map(re.escape, [*SIGNS, *CURRENCIES]))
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


# Lets 0.1 + 0.2 equal 0.3. Two whole numbers are compared exactly.
_ROUNDING = Fraction(1, 10**14)
# A number and a short word, such as "5 kg": the word is taken to be a unit.
_WITH_SYMBOL = re.compile(r"[-+]?[\d.,]+ ?([A-Za-z°]{1,3}(?:/[A-Za-z]+)?)")


class Number(AnswerGrader, kw_only=True):
    """The answer gives the expected amount, in any unit of the same kind."""

    shorthand = "value"
    built_in = True

    value: Annotated[
        int | float | str | None, doc("The amount, in place of the case's `expected`.")
    ] = None
    tolerance: Annotated[
        NonNegative | str, doc("How far off it may be. It may carry a unit, as in 50 ms.")
    ] = 0
    relative: Annotated[Share, doc("How far off it may be, as a share of the amount.")] = 0
    unit: Annotated[str | None, doc("The unit of numbers that are written without one.")] = None
    pick: Annotated[
        Literal["all", "first", "last"], doc("Which of an answer's numbers must be right.")
    ] = "all"

    def prepare(self, *, root: Path, timeout: float) -> None:
        if self.unit is not None and find_unit(self.unit) is None:
            raise BadInput(
                f"unknown unit '{self.unit}'",
                remedy="Name one of size, time or money, such as MB, ms or USD, or %.",
                path=("unit",),
            )
        if self._tolerance.number < 0:
            raise BadInput("it is negative", remedy="Remove the sign.", path=("tolerance",))
        super().prepare(root=root, timeout=timeout)

    @cached_property
    def _tolerance(self) -> Quantity:
        try:
            tolerance = _read_one(self.tolerance)
        except BadInput as error:
            raise error.under("tolerance") from None
        if tolerance.next_word:
            raise BadInput(
                f"unknown unit '{tolerance.next_word}'",
                remedy="Write a plain number, or one with a unit such as MB or ms.",
                path=("tolerance",),
            )
        return tolerance

    def read(self, expected: Any) -> Quantity:
        amount = self._with_default_unit(_read_one(expected))
        given = self._tolerance.unit
        if given and (amount.unit is None or amount.unit.dimension != given.dimension):
            raise BadInput(
                f"the tolerance {self._tolerance.text} does not measure what {amount.text} does",
                remedy="Use `relative: 0.05` for 5% of the amount."
                if given == PERCENT
                else "Give both the same kind of unit, or set `unit`.",
            )
        return amount

    def compare(self, expected: Quantity, answer: Any) -> Grade:
        if not isinstance(answer, str | int | float) or isinstance(answer, bool):
            hint = "; set `field` to the key with the number" if isinstance(answer, dict) else ""
            return failed(
                f"expected a number, got {describe_type(answer)}: {preview(answer)}{hint}"
            )
        dimension = expected.unit.dimension if expected.unit else ""
        found = _read_all(answer, dimension if expected.text.endswith(dimension) else "")
        if not found:
            return failed(f"expected {expected.text}, found no number in {preview(answer)}")
        offered = [self._with_default_unit(q) for q in _choose_candidates(found, dimension)]
        if self.pick != "all":
            offered = [offered[0 if self.pick == "first" else -1]]
        faults = [self._fault(expected, quantity) for quantity in offered]
        if not any(faults):
            return PASSED
        if len(offered) == 1:
            return failed(f"expected {expected.text}, got {offered[0].text}: {faults[0]}")
        reason = (
            f"expected {expected.text}, got several numbers: "
            f"{format_names([q.text for q in offered])}"
        )
        return failed(reason + ("" if all(faults) else "; set `field` or `pick` to grade one"))

    def example_answers(self, case: Case) -> list[Any]:
        return [pick_expected(case.expected, self.field) if self.needs() else self.value]

    def _with_default_unit(self, quantity: Quantity) -> Quantity:
        if quantity.unit or self.unit is None:
            return quantity
        return Quantity(quantity.number, find_unit(self.unit), f"{quantity.text} {self.unit}")

    def _fault(self, expected: Quantity, got: Quantity) -> str:
        readings = _convert(got, expected.unit)
        if not readings:
            return "the units differ" if got.unit or got.next_word else "it has no unit; set `unit`"
        allowed = self._tolerance.number
        if self._tolerance.unit and expected.unit:
            allowed *= self._tolerance.unit.scale / expected.unit.scale
        allowed = max(allowed, Fraction(str(self.relative)) * abs(expected.number))
        gap = min(abs(reading - expected.number) for reading in readings)
        whole = gap.denominator == 1
        if gap <= allowed + (0 if whole else _ROUNDING * abs(expected.number)):
            return ""
        within = f", more than the {_format_amount(allowed, expected)} allowed" if allowed else ""
        return f"off by {_format_amount(gap, expected)}{within}"


def _read_all(value: str | float, own_unit: str) -> list[Quantity]:
    if isinstance(value, str):
        return find_quantities(value, own_unit)
    return [Quantity(Fraction(str(value)), None, shorten(str(value), 60))]


def _read_one(value: Any) -> Quantity:
    found = []
    if isinstance(value, str):
        symbol = _WITH_SYMBOL.fullmatch(value.strip())
        unknown = symbol and symbol[1] not in ("k", "M") and not find_unit(symbol[1])
        found = _read_all(value, symbol[1] if symbol and unknown else "")
    elif isinstance(value, int | float) and not isinstance(value, bool) and value - value == 0:
        found = _read_all(value, "")
    if len(found) != 1:
        raise BadInput(
            f"{preview(value)} {'holds several numbers' if found else 'is not a number'}",
            remedy="Give one number, with a unit if it has one: 42, 1.5 GB, $20.",
        )
    return found[0]


def _choose_candidates(found: list[Quantity], dimension: str) -> list[Quantity]:
    """Return the numbers that could be the answer. In "3 errors in 24 hours", 24 is no count."""
    alike = [q for q in found if (q.unit.dimension if q.unit else "") == dimension]
    return alike or [q for q in found if q.unit is None] or found


def _convert(got: Quantity, unit: Unit | None) -> list[Fraction]:
    """Return what the quantity can mean in that unit: nothing, if it measures something else."""
    if unit is None:
        return [got.number, got.number / 100] if got.unit == PERCENT else [got.number]
    if got.unit is not None:
        same_kind = got.unit.dimension == unit.dimension
        return [got.number * got.unit.scale / unit.scale] if same_kind else []
    if unit == PERCENT:
        return [got.number, got.number * 100]
    # A bare 30 could be seconds or milliseconds; a bare amount of money is plain enough.
    return [got.number] if unit.dimension in CURRENCIES and not got.next_word else []


def _format_amount(amount: Fraction, like: Quantity) -> str:
    number = f"{float(amount):,.6g}" if amount < 10**300 else "a vast amount"
    name = re.search(r"[^\d\s]+$", like.text) if like.unit else None
    return f"{number} {name[0]}" if name and find_unit(name[0]) == like.unit else number


def find_quantities(text: str, own_unit: str = "") -> list[Quantity]:
    """Return the numbers in the text. `own_unit` is a word to take as a unit, though unknown."""
    text = _RUN_TOGETHER.sub(lambda found: re.sub(r"(?<=\D)(?=\d)", " ", found[0]), text)
    found: list[Quantity] = []
    position = last_end = 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if not token["digits"]:
            continue
        quantity, position = _read_unit(text, token, own_unit)
        if quantity is None:
            continue
        between = text[last_end : token.start()]
        if (
            found
            and between.strip() in ("", "and")
            and (whole := _join_durations(found[-1], quantity))
        ):
            found[-1] = whole
        else:
            found.append(quantity)
        last_end = position
    return found


def _read_unit(text: str, token: re.Match[str], own_unit: str) -> tuple[Quantity | None, int]:
    """Return the quantity that a number starts, unless it is an identifier, and where it ends."""
    number = Fraction(re.sub(r"[,\s]", "", token["digits"]))
    if token["sign"] or token["inner_sign"]:
        number = -number
    unit = find_unit(token["currency"]) if token["currency"] else None
    end, next_word = token.end(), ""
    suffix = _SUFFIX.match(text, end)
    if suffix and not suffix["rest"] and (multiplier := _read_multiplier(suffix, unit is not None)):
        number, end = number * multiplier, suffix.end()
        suffix = _SUFFIX.match(text, end)
    if suffix:
        word = suffix["word"]
        named = Unit(word) if word == own_unit else find_unit(word)
        # In "$5 CAD" the code says which dollar it is.
        if named and not suffix["rest"] and (unit is None or word in CURRENCIES):
            unit, end = named, suffix.end()
        elif suffix["gap"]:
            next_word = word
        else:
            return None, suffix.end()  # 3rd, 5xx, 2xlarge
    return Quantity(number, unit, text[token.start() : end], next_word), end


def _read_multiplier(suffix: re.Match[str], is_money: bool) -> int | None:
    word = suffix["word"]
    if not suffix["gap"] and (is_money or word in ("k", "M")):
        return MONEY_MULTIPLIERS.get(word.lower())
    return MULTIPLIERS.get(word.lower())


def _join_durations(first: Quantity, second: Quantity) -> Quantity | None:
    """Return the one duration that two parts make, as in 1 h 30 min."""
    large, small = first.unit, second.unit
    if not (large and small and large.dimension == small.dimension == TIME):
        return None
    if small.scale >= large.scale or not 0 <= second.number * small.scale < large.scale:
        return None
    number = first.number * large.scale / small.scale + second.number
    return Quantity(number, small, f"{first.text} {second.text}")


def find_unit(name: str) -> Unit | None:
    """Return the unit of that name, in any case but where that matters: Mb is not MB."""
    top, per, bottom = name.partition("/")
    if name in ("Kb", "Mb", "Gb", "Tb"):
        name += "it"
    if not per:
        return None if name in ("M", "US") else _UNITS.get(name.lower())
    amount, period = find_unit(top), find_unit(bottom) or Unit(bottom.lower())
    return amount and Unit(f"{amount.dimension}/{period.dimension}", amount.scale / period.scale)


def _build_unit_table() -> dict[str, Unit]:
    units = {name: Unit(TIME, scale) for names, scale in _SECONDS.items() for name in names.split()}
    units |= {"%": PERCENT, "percent": PERCENT, "pct": PERCENT}
    units |= {"b": Unit("size"), "byte": Unit("size"), "bit": Unit("size", Fraction(1, 8))}
    for power, prefix in enumerate(("kilo", "mega", "giga", "tera", "peta"), 1):
        decimal, binary = Fraction(1000**power), Fraction(1024**power)
        units[f"{prefix[0]}b"] = units[f"{prefix}byte"] = Unit("size", decimal)
        units[f"{prefix[0]}ib"] = units[f"{prefix[:2]}bibyte"] = Unit("size", binary)
        units[f"{prefix[0]}bit"] = units[f"{prefix}bit"] = Unit("size", decimal / 8)
    units |= {name.lower(): Unit(code) for name, code in (SIGNS | _MONEY_WORDS).items()}
    units |= {code.lower(): Unit(code) for code in CURRENCIES}
    units |= {"month": Unit("months"), "year": Unit("months", Fraction(12))}
    units["cent"] = Unit("USD", Fraction(1, 100))
    return units | {f"{name}s": unit for name, unit in units.items() if len(name) > 1}


_UNITS = _build_unit_table()
