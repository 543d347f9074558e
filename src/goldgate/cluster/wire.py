"""What a run and its hosts say to each other: one JSON message a line."""

from typing import Any

import msgspec

from goldgate.agents.workers.wire import Stray, WireMessage
from goldgate.cluster.bundle import Bundle
from goldgate.cluster.replay import ReplayOrder, ReplayReport
from goldgate.records.case import Case
from goldgate.records.trace import Trace


class HostSetup(WireMessage):
    bundle: Bundle
    settings: dict[str, Any]  # those of the suite's keys that decide how a trial runs
    references: list[str]
    record: bool
    staged: bool
    limits: dict[str, str]  # the only environment variables that travel


class HostJob(WireMessage):
    id: int
    case: Case  # without its answer
    repeat: int
    reads_state: bool
    repeat_live: bool
    replay: ReplayOrder | None = None


class Finish(WireMessage):
    """No trial follows."""


class HostReady(WireMessage):
    exclusive: bool  # a sandbox is shared, and two hosts could not take turns in it


class HostFailed(WireMessage):
    """An error: before `HostReady` it refuses the suite, and after it stops the run."""

    cause: str


class HostResult(WireMessage):
    id: int
    trace: Trace
    secrets: dict[str, str]  # those in the trace, so that the command knows to hide them
    replay: ReplayReport | None = None


class HostFinished(WireMessage):
    pass


decode_order = msgspec.json.Decoder(HostSetup | HostJob | Finish).decode
decode_report = msgspec.json.Decoder(
    HostReady | HostFailed | HostResult | Stray | HostFinished
).decode
