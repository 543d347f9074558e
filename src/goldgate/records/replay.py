"""The model calls that a baseline keeps, and what came of replaying them."""

from typing import Any, Literal

import msgspec

from goldgate.records.trial import Outcome

Caller = Literal["agent", "user", "judge"]


class RecordedCall(msgspec.Struct, kw_only=True):
    """One request to a model, and its reply."""

    key: str  # a hash of the whole request
    caller: Caller
    request: Any  # without secrets; kept to show what differs
    status: int  # 0 if no whole reply came
    content_type: str
    reply: bytes  # as it came, so that a stream replays as a stream
    seconds: float
    model: str | None = None  # the version that the reply names
    start: float = 0  # seconds since 1970; calls that overlapped count their time once
    key_variables: list[str] = []  # those that held the call's API key


class RecordedTrial(msgspec.Struct, kw_only=True):
    """One trial of the baseline, kept whatever its outcome."""

    case: str
    repeat: int
    outcome: Outcome
    scores: dict[str, bool | float] = {}
    calls: list[RecordedCall] = []


class Probe(msgspec.Struct, array_like=True, gc=False):
    """One recording, replayed for nothing up to the first request that it lacks."""

    case: str
    repeat: int
    before: Outcome
    after: Outcome | None  # None if it diverged: only live calls can finish it
    rescored: bool = False  # it finished, with other scores than the recording has


class Divergence(msgspec.Struct):
    """The probes that first differed from their recordings in one place, and an example."""

    where: str
    before: str
    after: str
    probes: list[Probe]


class ReplayRecord(msgspec.Struct):
    """What probing found, also where so many diverged that the run went live."""

    recordings: str | None = None  # their hash
    probed: int = 0
    divergences: list[Divergence] = []
    ended: str | None = None  # why the run dropped its replayed trials


class Difference(msgspec.Struct, kw_only=True):
    """The first difference that a group of diverged trials share."""

    where: str
    before: str
    after: str
    trials: int
    passed_before: int
    finished: int  # those that went on live
    passed_now: int  # of the finished
    cases: list[str] = []


class ReplayFigures(msgspec.Struct, kw_only=True):
    """What replay did in a run."""

    replayed: int  # model calls
    live: int
    diverged: int  # trials
    differences: list[Difference] = []
    probed: int = 0  # recorded trials that were replayed up to their first difference
    paired: bool = False  # if not, every trial was live
    broken: int = 0  # trials that passed before and fail now, with no request changed
    fixed: int = 0  # the reverse
    saved_tokens: int | None = None
    saved_cost: float | None = None
