"""Times as text and as seconds since 1970."""

import re
from datetime import UTC, datetime

HOUR = 3600
DAY = 24 * HOUR

_UNIT_SECONDS = {
    spelling: seconds
    for seconds, spellings in (
        (0.001, "ms millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (HOUR, "h hr hrs hour hours"),
        (DAY, "d day days"),
        (7 * DAY, "w week weeks"),
    )
    for spelling in spellings.split()
}
_DURATION_PART = r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)\.?(?:,? and |,? )?"


def epoch(text: str) -> float:
    """Return ISO 8601 text, in UTC unless it has an offset, as seconds. Raise ValueError if bad."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def iso(seconds: float | None = None, *, timespec: str = "auto") -> str:
    """Return a time, by default now, in ISO 8601 and UTC, as in 2026-03-01T09:00:00Z."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return format_utc(moment, timespec)


def format_utc(moment: datetime, timespec: str = "auto") -> str:
    """Return a moment that is in UTC as ISO 8601, ending in Z."""
    return moment.isoformat(timespec=timespec).replace("+00:00", "Z")


def parse_duration(text: str, *, smallest_unit: float = 0) -> float | None:
    """Return the seconds in text such as "90d" or "1 hour and 30 min", or None for other text."""
    text = " ".join(text.split())
    parts = re.findall(_DURATION_PART, text)
    if not parts or re.sub(_DURATION_PART, "", text):
        return None
    if any(unit not in _UNIT_SECONDS or _UNIT_SECONDS[unit] < smallest_unit for _, unit in parts):
        return None
    return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in parts)
