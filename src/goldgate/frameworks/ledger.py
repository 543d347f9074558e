"""The tool calls that models asked for and those that ran, each once."""

from dataclasses import dataclass

from goldgate.core.text import shorten
from goldgate.core.values import json_equal
from goldgate.frameworks.call import Call
from goldgate.records.messages import ToolCall
from goldgate.records.trace import Action
from goldgate.tracing.dialects import read_call
from goldgate.tracing.flatten import PairingRule, pair_calls

_NEVER_RAN = "the model asked for it, and it was not seen to run"


@dataclass(slots=True)
class _Entry:
    id: str | None
    action: Action
    ran: bool
    routed: bool = False


def _is_alike(one: _Entry, other: _Entry) -> bool:
    return one.action.tool == other.action.tool and json_equal(other.action.args, one.action.args)


# Models reuse ids, and a hand-written node may pass a tool only its arguments.
_SAME_CALL = [
    PairingRule[_Entry](key=lambda entry: entry.id, matches=_is_alike),
    PairingRule[_Entry](key=lambda entry: entry.id),
    PairingRule[_Entry](matches=_is_alike),
]


class ToolCallTracker:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self.not_actions: set[str] = set()  # the names of handoffs and of structured answers

    def asked(self, tool_call: ToolCall) -> None:
        action = read_call(tool_call).to_action()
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
        ran = _Entry(call.id, call.action, ran=True, routed=routed)
        waiting = [entry for entry in reversed(self._entries) if not entry.ran]
        if pairs := pair_calls([ran], waiting, _SAME_CALL):
            asked = waiting[pairs[0]]
            asked.action, asked.ran, asked.routed = call.action, True, routed
            call.requested = True
        else:
            self._entries.append(ran)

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
