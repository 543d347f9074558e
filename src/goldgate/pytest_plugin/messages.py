"""What pytest asks of a suite's run, and what it is told. Neither outlasts the session."""

from typing import Literal

import msgspec

from goldgate.core.secrets import redact
from goldgate.core.text import printable

GATE = "gate"


class Order(msgspec.Struct, kw_only=True):
    file: str
    folder: str  # where pytest was started
    tests: dict[str, str | None]  # those selected, in order, with their cases; the gate has none
    most_failures: int  # 0 for no limit
    store: str | None
    repeats: int | None
    engine: str | None
    accept_changes: bool


class Result(msgspec.Struct):
    test: str | None  # None: why the run could not go on
    outcome: Literal["passed", "failed", "xfailed", "skipped"]
    text: str = ""
    seconds: float = 0


def explained(error: Exception) -> str:
    return printable(redact(str(error)), keep_lines=True)
