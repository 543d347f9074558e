"""Reads what agents and recordings report, in the spellings that vendors' SDKs use."""

from typing import Any

from goldgate.core.shapes import convert
from goldgate.core.text import preview
from goldgate.records.errors import BadInput
from goldgate.records.messages import parse_arguments
from goldgate.records.trace import Action, Trace, Usage
from goldgate.tracing.dialects import TOOL_ROLES, find_actions, find_unknown_types, read_call

_USAGE_SPELLINGS = {
    "input_tokens": ("prompt_tokens", "input_tokens"),
    "output_tokens": ("completion_tokens", "output_tokens"),
    "total_tokens": ("total_tokens", "tokens"),
    "cached_tokens": ("cached_tokens", "cache_read_tokens", "cache_read_input_tokens"),
    "cache_write_tokens": ("cache_write_tokens", "cache_creation_input_tokens"),
    "reasoning_tokens": ("reasoning_tokens", "thinking_tokens"),
    "cost": ("cost", "cost_usd", "total_cost"),
    "model": ("model",),
}

_MESSAGE_KEYS = ("role", "type", "content", "parts", "tool_calls")


def normalize_trace(trace: Trace, *, live: bool = False) -> Trace:
    """Fill in what a trace implies, so that graders need not care how it was made.

    A `live` agent whose messages have no call is only silent: its code may have acted.
    """
    if trace.messages:
        trace.add_unknown_types(find_unknown_types(trace.messages))
    if trace.actions is None and trace.messages:
        trace.actions = find_actions(trace.messages) or None
        idle = trace.actions is None and _is_plainly_idle(trace.messages)
        if live:
            trace.silent = idle
        elif idle and not trace.silent:
            trace.actions = []
    if live and trace.actions is not None:
        trace.silent = False
    output = trace.output
    if type(output) is dict and True in (output.get("escalate"), output.get("indeterminate")):
        trace.escalated = True
    if trace.error is not None and trace.failure is None:
        trace.failure = "exception"
    return trace


def read_actions(reported: Any) -> list[Action]:
    """Return reported tool calls in any vendor's spelling as actions, or raise `BadInput`."""
    if isinstance(reported, list):
        reported = [_respell(action) for action in reported]
    return convert(reported, list[Action])


def read_usage(reported: Any, *, from_server: bool = False) -> Usage:
    """Return the usage in a mapping with any vendor's keys, or raise `BadInput`.

    Of a model server's reply only the token counts are read. There a count that is absent or
    absurd stays unknown, since the user cannot mend it.
    """
    if not isinstance(reported, dict):
        if from_server:
            return Usage()
        raise BadInput(
            f"usage is {preview(reported)}",
            remedy="Report a mapping with input_tokens, output_tokens and cost.",
        )
    flat = dict(reported)
    for key, details in reported.items():
        if key.endswith("_details") and isinstance(details, dict):
            flat = details | flat
    if from_server:
        flat = {key: n for key, n in flat.items() if key.endswith("_tokens") and _is_count(n)}
    found = {
        name: next((flat[key] for key in keys if flat.get(key) is not None), None)
        for name, keys in _USAGE_SPELLINGS.items()
    }
    usage = convert(found, Usage)
    has_numbers = any(type(value) in (int, float) for value in flat.values())
    if usage == Usage(model=usage.model) and has_numbers and not from_server:
        raise BadInput(
            f"usage has no key that we know: {preview(reported)}",
            remedy="Name them input_tokens, output_tokens, total_tokens and cost.",
        )
    # Anthropic alone counts cached tokens outside the input. Gateways copy its keys into
    # OpenAI's form, where `prompt_tokens` holds them already.
    anthropic = any(key.endswith("_input_tokens") for key in flat)
    if anthropic and flat.get("prompt_tokens") is None and usage.input_tokens is not None:
        usage.input_tokens += (usage.cached_tokens or 0) + (usage.cache_write_tokens or 0)
        if usage.total_tokens is not None:
            both = usage.input_tokens + (usage.output_tokens or 0)
            usage.total_tokens = max(usage.total_tokens, both)
    if usage.total_tokens is None and (usage.input_tokens, usage.output_tokens) != (None, None):
        usage.total_tokens = (usage.input_tokens or 0) + (usage.output_tokens or 0)
    return usage


def read_hour_writes(reported: Any) -> int:
    """Return how many of Anthropic's cache writes are kept for an hour, and so cost more."""
    writes = reported.get("cache_creation") if isinstance(reported, dict) else None
    count: Any = writes.get("ephemeral_1h_input_tokens") if isinstance(writes, dict) else None
    return count if _is_count(count) else 0


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 10**12


def _respell(action: Any) -> Any:
    if not isinstance(action, dict):
        return action
    call = read_call(action)
    respelled = action | {"args": parse_arguments(call.arguments)}
    if call.name is not None:
        respelled["tool"] = call.name
    return respelled


def _is_plainly_idle(messages: list[dict[str, Any]]) -> bool:
    """Return whether messages with no call show that the agent did nothing.

    A form that we cannot read, or a result with no call, is no sign of that.
    """
    return not any(
        message.keys().isdisjoint(_MESSAGE_KEYS) or message.get("role") in TOOL_ROLES
        for message in messages
    )
