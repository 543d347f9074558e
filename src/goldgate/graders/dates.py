"""Reads a date in any spelling, and says when it has several readings."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

from dateutil import parser

from goldgate.graders.numerals import with_ascii_digits

# In German, French, Spanish, Italian, Dutch and Portuguese, beside the parser's English.
_MONTHS = (
    "januar janvier janv enero ene gennaio januari janeiro",
    "februar février févr febrero febbraio februari fevereiro",
    "märz mär mars marzo maart março",
    "avril avr abril abr aprile",
    "mai mayo maggio mei maio",
    "juni juin junio giugno junho",
    "juli juillet juil julio luglio julho",
    "août agosto augustus",
    "septembre septiembre settembre setembro",
    "oktober okt octobre octubre ottobre outubro",
    "novembre noviembre novembro",
    "dezember dez décembre déc diciembre dic dicembre dezembro",
)
_LONGEST = 80


class _Words(parser.parserinfo):
    JUMP = [*parser.parserinfo.JUMP, "the", "de", "er"]
    MONTHS = [
        (*english, *others.split())  # type: ignore[misc]
        for english, others in zip(parser.parserinfo.MONTHS, _MONTHS, strict=True)
    ]


_PARSER = parser.parser(_Words())


@lru_cache(4096)
def read_dates(text: str, day_first: bool | None) -> list[date]:
    """Return each day that the text may mean. One without a day, month or year means none."""
    text = re.sub("[年月]", "-", with_ascii_digits(text)).replace("日", "").strip()
    if len(text) > _LONGEST:
        return []
    if re.match(r"\d{4}", text):  # nobody writes the year, the day and then the month
        orders = [(False, True)]
    elif day_first is None:
        orders = [(True, False), (False, False)]
        orders += [(False, True)] if re.fullmatch(r"\d\d(\W\d\d){2}", text) else []
    else:
        orders = [(day_first, False)]
    found = set()
    for day, year in orders:
        with suppress(ValueError, ArithmeticError):
            # The parser takes what is missing from its default, so two of those show it up.
            one, other = (
                _PARSER.parse(text, default, ignoretz=True, dayfirst=day, yearfirst=year).date()
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 15))
            )
            found |= {one} if one == other else set()
    return sorted(found)
