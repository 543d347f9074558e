"""Times as text and as seconds since 1970."""

from datetime import UTC, datetime

HOUR = 3600
DAY = 24 * HOUR


def epoch(text: str) -> float:
    """An ISO 8601 time, which is in UTC unless it has an offset. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
