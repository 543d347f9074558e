"""What a run and its hosts say to each other: one JSON message a line."""

from typing import Any

import msgspec

from goldgate.agents.workers.wire import Message, Stray
from goldgate.cluster.bundle import Bundle
from goldgate.records.case import Case
from goldgate.records.trace import Trace


class HostSetup(Message):
    bundle: Bundle
    settings: dict[str, Any]  # those of the suite's keys that decide how a trial runs
    references: list[str]
    record: bool
    staged: bool
    limits: dict[str, str]  # the only environment variables that travel


class HostJob(Message):
    id: int
    case: Case  # without its answer
    repeat: int
    reads_state: bool
    repeat_live: bool


class Finish(Message):
    """No trial follows."""


class HostReady(Message):
    exclusive: bool  # a sandbox is shared, and two hosts could not take turns in it


class Failed(Message):
    """Before `HostReady` the host cannot run this suite. After it, the run cannot go on."""

    cause: str


class HostResult(Message):
    id: int
    trace: Trace
    secrets: dict[str, str]  # those in the trace, so that the command knows to hide them


class Finished(Message):
    pass


decode_order = msgspec.json.Decoder(HostSetup | HostJob | Finish).decode
decode_report = msgspec.json.Decoder(HostReady | Failed | HostResult | Stray | Finished).decode
