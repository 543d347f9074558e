"""Reads what agents and recordings report, in the spellings that vendors' SDKs use."""

from typing import Any

from goldgate.core.shapes import convert
from goldgate.records.messages import parse_arguments
from goldgate.records.trace import Action, Trace
from goldgate.tracing.dialects import read_conversation
from goldgate.tracing.parts import read_call
from goldgate.tracing.usage import read_usage as read_usage

_MESSAGE_KEYS = ("role", "type", "content", "parts", "tool_calls")


def normalize_trace(trace: Trace, *, live: bool = False) -> Trace:
    """Fill in what a trace implies, so that graders need not care how it was made.

    A `live` agent whose messages have no call is only silent: its code may have acted.
    """
    if trace.messages:
        told = read_conversation(trace.messages)
        trace.add_unknown_types(told.unknown_types)
        if told.results > max(len(told.actions), len(trace.actions or ())):
            trace.add_unknown_types(["result without a call"])
    if trace.actions is None and trace.messages:
        trace.actions = told.actions or None
        idle = trace.actions is None and not told.results and _is_plainly_idle(trace.messages)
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


def are_text_spans(value: Any) -> bool:
    """Return whether `spans` lists parts of a text, as an extractor's answer may, and no steps."""
    if not value or not isinstance(value, list):
        return False
    return not any(isinstance(each, dict) and each.keys() & {"kind", "name"} for each in value)


def read_actions(reported: Any) -> list[Action]:
    """Return reported tool calls in any vendor's spelling as actions, or raise `BadInput`."""
    if isinstance(reported, list):
        reported = [_respell(action) for action in reported]
    return convert(reported, list[Action])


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

    A form that we cannot read is no sign of that.
    """
    return not any(message.keys().isdisjoint(_MESSAGE_KEYS) for message in messages)
