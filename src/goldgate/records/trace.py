"""What an agent said and did in one trial, however it was run."""

from typing import Any, Literal

import msgspec

from goldgate.records.shapes import Count, NonNegative

Failure = Literal["exception", "timeout", "crash", "unavailable"]


class Usage(msgspec.Struct, omit_defaults=True, gc=False):
    """Tokens and money. Cached tokens are part of the input, reasoning ones of the output."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    cost: NonNegative | None = None
    model: str | None = None


class Approval(msgspec.Struct, omit_defaults=True):
    decision: Literal["approved", "modified", "denied"]
    reason: str | None = None
    args: dict[str, Any] | None = None  # what a modified action was changed to


class Action(msgspec.Struct, omit_defaults=True):
    """A tool call that the agent attempted."""

    tool: str
    args: Any = {}  # a mapping, or the raw text where that was not valid JSON
    result: Any = None
    error: str | None = None
    seconds: NonNegative | None = None
    approval: Approval | None = None


class Incident(msgspec.Struct, gc=False):
    """A worker died or froze with this trial in it. Its trials share the `id`."""

    id: str
    cause: str
    rerun: bool  # this trial was run again, alone
    culprit: bool  # this trial is known to have caused it


class Trace(msgspec.Struct, omit_defaults=True, gc=False):
    """None always means not seen: `actions=[]` is an agent known to have done nothing."""

    case: str | None = None
    id: str | None = None
    time: str | None = None
    input: Any = None
    output: Any = None
    tags: tuple[str, ...] = ()
    messages: list[dict[str, Any]] | None = None
    actions: list[Action] | None = None
    usage: Usage | None = None
    seconds: NonNegative | None = None
    escalated: bool = False
    escalation_reason: str | None = None
    label: bool | None = None
    error: str | None = None
    failure: Failure | None = None
    incident: Incident | None = None
    playbook: str | None = None
    tenant: str | None = None
    consent: bool = False
    metadata: Any = None
