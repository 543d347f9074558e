"""What a Python agent gets as `ctx`."""

from typing import Any

from goldgate.records.errors import BadInput
from goldgate.records.reported import add_usage, read_actions, read_usage
from goldgate.records.shapes import convert
from goldgate.records.trace import Trace
from goldgate.records.values import to_json


class Context:
    """One trial's line to goldgate."""

    def __init__(self, case_id: str, repeat: int, trace: Trace) -> None:
        self.case_id = case_id
        self.repeat = repeat
        self._trace = trace

    def escalate(self, reason: str = "") -> None:
        """Hands the case over to a person."""
        self._trace.escalated = True
        self._trace.escalation_reason = to_json(str(reason)) or None

    def record(self, *, messages: Any = None, actions: Any = None, usage: Any = None) -> None:
        """Reports what the agent did by itself. Each call adds to the earlier ones."""
        reported = {"messages": messages, "actions": actions, "usage": usage}
        add_report(self._trace, to_json(reported, lenient=True))


def add_report(trace: Trace, reported: dict[str, Any]) -> None:
    """Adds an agent's own account of its messages, actions and usage to its trace."""
    part = "messages"
    try:
        if (messages := reported.get(part)) is not None:
            trace.messages = (trace.messages or []) + convert(messages, list[dict[str, Any]])
        if (actions := reported.get(part := "actions")) is not None:
            trace.actions = (trace.actions or []) + read_actions(actions)
        if (usage := reported.get(part := "usage")) is not None:
            trace.usage = add_usage(trace.usage, read_usage(usage))
    except BadInput as error:
        raise error.under(part) from None
