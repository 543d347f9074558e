"""The tool calls that models asked for and those that ran, each once."""

from dataclasses import dataclass

from goldgate.core.text import shorten
from goldgate.core.values import json_equal
from goldgate.frameworks.call import Call
from goldgate.records.reported import read_actions
from goldgate.records.trace import Action

_NEVER_RAN = "the model asked for it, and it was not seen to run"


@dataclass(slots=True)
class _Entry:
    id: str | None
    action: Action
    ran: bool
    routed: bool = False


class ToolCallTracker:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self.not_actions: set[str] = set()  # the names of handoffs and of structured answers

    def asked(self, tool_call: dict[str, object]) -> None:
        [action] = read_actions([{"function": tool_call["function"]}])
        action.error = _NEVER_RAN
        self._entries.append(_Entry(str(tool_call["id"]), action, ran=False))

    def answered(self, id: str, text: str, *, failed: bool) -> None:
        """What a model was told. It is all that is known of a call that did not run here."""
        for entry in self._entries:
            if entry.id == id and not entry.ran:
                entry.action.result = None if failed else text
                entry.action.error = shorten(text, 500) if failed else None

    def hosted(self, action: Action) -> None:
        self._entries.append(_Entry(None, action, ran=True))

    def running(self, call: Call, *, routed: bool) -> None:
        # Models reuse ids, and a hand-written node may pass a tool only its arguments.
        waiting = [e for e in reversed(self._entries) if not e.ran]
        by_id = [e for e in waiting if e.id == call.id]
        alike = (
            e
            for e in by_id or waiting
            if e.action.tool == call.action.tool and json_equal(e.action.args, call.action.args)
        )
        if entry := next(alike, by_id[0] if by_id else None):
            entry.action, entry.ran, entry.routed = call.action, True, routed
            call.requested = True
        else:
            self._entries.append(_Entry(call.id, call.action, True, routed))

    def actions(self) -> list[Action]:
        """Routed calls too: the gateway pairs them with its own, and so places the others."""
        return [entry.action for entry in self._acted()]

    def unrouted(self) -> list[str]:
        """The tools that took effect without the gateway."""
        return [e.action.tool for e in self._acted() if not e.routed and e.action.error is None]

    def turned_down(self) -> list[Action]:
        """The calls that the framework answered with an error, before they reached the gateway."""
        unrouted = (entry.action for entry in self._acted() if not entry.routed)
        return [action for action in unrouted if action.error not in (None, _NEVER_RAN)]

    def _acted(self) -> list[_Entry]:
        return [e for e in self._entries if e.ran or e.action.tool not in self.not_actions]
