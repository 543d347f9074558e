"""What a run and its workers say to each other: one JSON message a line."""

import msgspec

from goldgate.agents.base import Call
from goldgate.records.tools import ToolboxSettings
from goldgate.records.trace import Action, Trace


class Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Setup(Message):
    target: str
    root: str
    concurrency: int
    toolbox: ToolboxSettings
    heartbeat: (
        float | None
    )  # seconds between heartbeats; None in a worker that has one trial at a time


class Job(Message):
    id: int
    call: Call
    base_urls: dict[str, str] = {}  # the trial's addresses on the proxy


class Cancel(Message):
    id: int


class Ready(Message):
    files: list[str]  # the agent's own code: all that it imported from the suite's folder
    imported: list[str]  # the packages and modules, anywhere, that were not installed with pip


class Refused(Message):
    cause: str
    remedy: str
    path: tuple[str | int, ...] = ()  # in the suite; empty where the agent itself is at fault


class Done(Message):
    id: int
    trace: Trace


class Acted(Message):
    """Sent before an action and after it, so that a hang or a crash cannot hide it."""

    id: int
    number: int
    action: Action


class Secrets(Message):
    """Those in the next message. The agent may have loaded them, so that the run knows none."""

    kinds: dict[str, str]  # by value


class Stray(Message):
    what: str


class Heartbeat(Message):
    """How the worker's time went since the last heartbeat."""

    seconds: float
    load: float  # the share of one core that it used
    stalled: bool  # its event loop is blocked, which holds up every trial but the blocking one
    blocking_trial: int | None  # the trial that has the worker to itself
    held: list[int]  # trials that had to share the processor


decode_order = msgspec.json.Decoder(Job | Cancel).decode
decode_report = msgspec.json.Decoder(
    Ready | Refused | Done | Acted | Secrets | Stray | Heartbeat
).decode
