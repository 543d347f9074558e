"""The units that the `number` grader knows."""

from fractions import Fraction
from typing import NamedTuple


class Unit(NamedTuple):
    dimension: str
    scale: Fraction = Fraction(1)  # in bytes, seconds or wholes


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


def _by_name() -> dict[str, Unit]:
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


_UNITS = _by_name()


def unit_named(name: str) -> Unit | None:
    """Any case will do, except where case is the difference: Mb is not MB, nor M a minute."""
    top, per, bottom = name.partition("/")
    if name in ("Kb", "Mb", "Gb", "Tb"):
        name += "it"
    if not per:
        return None if name in ("M", "US") else _UNITS.get(name.lower())
    amount, period = unit_named(top), unit_named(bottom) or Unit(bottom.lower())
    return amount and Unit(f"{amount.dimension}/{period.dimension}", amount.scale / period.scale)
