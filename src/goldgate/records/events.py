"""When a case's events and turns arrive, and how they change its world."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from goldgate.core.text import preview
from goldgate.core.times import parse_duration
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, KeyPath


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
    if (seconds := parse_duration(step[1:])) is not None:
        with suppress(OverflowError):
            return last + timedelta(seconds=seconds)
    remedy = "Write it as +90s, +5m, +2h, +3d or +1w."
    raise BadInput(f"{preview(step)} is not a step", remedy=remedy, path=path)


def merged(old: Any, new: Any) -> Any:
    """Mappings are merged key by key; anything else is replaced."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: merged(old.get(key), value) for key, value in new.items()}


# What an agent is given at each turn of a conversation, beside the keys of the case's input.
TURN_KEYS = ("message", "messages", "conversation")


def scripted_turns(case: Case) -> list[str]:
    """An input that is text opens the conversation."""
    opening = [case.input] if isinstance(case.input, str) else []
    return [str(turn) for turn in (*opening, *case.turns)]


def check_conversation(case: Case, *, has_user_model: bool) -> None:
    if case.user and not has_user_model:
        remedy = "Add `user: {model: openai/NAME}` to the suite."
        raise BadInput("no model is named to play this user", remedy=remedy, path=("user",))
    if case.events:
        cause = "a case has either events or a conversation, and this has both"
        raise BadInput(cause, remedy="Make two cases of it.", path=("events",))
    if isinstance(case.input, dict):
        if taken := [key for key in TURN_KEYS if key in case.input]:
            cause = f"in a conversation, goldgate fills in '{taken[0]}'"
            raise BadInput(cause, remedy="Rename this key.", path=("input", taken[0]))
    elif case.input is not None and not (isinstance(case.input, str) and case.input.strip()):
        raise BadInput(
            f"the input of a conversation cannot be {preview(case.input)}",
            remedy="Give the user's first message as text, or a mapping to pass at every turn.",
            path=("input",),
        )
    for index, turn in enumerate(case.turns):
        if not turn.strip():
            remedy = "Write what the user says."
            raise BadInput("the turn is empty", remedy=remedy, path=("turns", index))
