"""When a case's events arrive, and how they change its world."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from goldgate.records.case import Case
from goldgate.records.errors import BadInput, KeyPath
from goldgate.records.text import preview

_STEP = re.compile(r"(\d+(?:\.\d+)?)\s*([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def times_of(case: Case) -> list[str | None]:
    """The clock at the start and then at each event, in ISO 8601. None where it is not set."""
    clocks = [None if case.clock is None else _moment(case.clock, ("clock",))]
    for index, event in enumerate(case.events):
        last, path = clocks[-1], ("events", index, "at")
        now = last
        if event.at is not None:
            now = _later(last, event.at, path) if "+" in event.at[:1] else _moment(event.at, path)
        if now and last and now < last:
            raise BadInput("the clock runs backwards", remedy="List events in order.", path=path)
        clocks.append(now)
    return [clock.isoformat() if clock else None for clock in clocks]


def _moment(text: str, path: KeyPath) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        remedy = "Write it as 2026-03-01T09:00:00Z, or a step as +3d."
        raise BadInput(f"{preview(text)} is not a time", remedy=remedy, path=path) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _later(last: datetime | None, step: str, path: KeyPath) -> datetime:
    if last is None:
        raise BadInput("a step needs a time to start from", remedy="Set `clock`.", path=path)
    parts = _STEP.findall(step)
    try:
        if parts and not _STEP.sub("", step[1:]).strip():
            return sum((timedelta(**{_UNITS[u]: float(n)}) for n, u in parts), last)  # type: ignore[return-value]
    except OverflowError:
        pass
    remedy = "Write it as +90s, +5m, +2h, +3d or +1w."
    raise BadInput(f"{preview(step)} is not a step", remedy=remedy, path=path)


def merged(old: Any, new: Any) -> Any:
    """Mappings are merged key by key; anything else is replaced."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}
