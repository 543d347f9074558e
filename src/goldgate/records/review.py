"""A person's verdict on a production trace or on a trial."""

from typing import Any

import msgspec


class Review(msgspec.Struct, omit_defaults=True, kw_only=True):
    """A person's verdict. It is kept beside the grade, never over it."""

    trace: str | None = None  # a production trace's id; or else a run's trial:
    run: str | None = None
    case: str | None = None
    repeat: int = 0
    time: str | None = None
    correct: bool | None = None
    fix_appropriate: bool | None = None
    time_acceptable: bool | None = None
    cause: str | None = None
    comment: str | None = None
    expected: Any = None  # what the answer should have been
    reviewer: str | None = None
    weight: float = 1  # one over the chance that the queue had of showing it
