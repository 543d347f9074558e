"""Times as text and as seconds since 1970."""

from datetime import UTC, datetime

HOUR = 3600
DAY = 24 * HOUR


def epoch(text: str) -> float:
    """An ISO 8601 time, which is in UTC unless it has an offset. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def iso(seconds: float | None = None, *, timespec: str = "auto") -> str:
    """Return a time, by default now, in ISO 8601 and UTC, as in 2026-03-01T09:00:00Z."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return format_utc(moment, timespec)


def format_utc(moment: datetime, timespec: str = "auto") -> str:
    """Return a moment that is in UTC as ISO 8601, ending in Z."""
    return moment.isoformat(timespec=timespec).replace("+00:00", "Z")
