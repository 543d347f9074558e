"""Lays a trace out as turns, with each tool call beside its result."""

from collections import defaultdict, deque
from typing import Any, NamedTuple

from goldgate.records.reported import actions_in
from goldgate.records.trace import Action, Trace

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_RESULT = {"tool_result", "function_call_output", "tool_call_response"}
_RESULT_KEYS = {"functionResponse", "function_response", "toolResult"}
_PLAIN = {"text", "input_text", "output_text", None}


class Turn(NamedTuple):
    kind: str  # system, user, assistant, call or other
    content: Any = None
    action: Action | None = None
    position: int | None = None  # among the trace's actions


def conversation_of(trace: Trace) -> list[Turn]:
    """Actions that no message mentions come last. Nothing that was said is dropped."""
    messages, actions = trace.messages or [], trace.actions or []
    told = deque(actions_in(messages))
    results = {id(action.result) for action in told}
    unplaced: dict[str, deque[int]] = defaultdict(deque)
    for position, action in enumerate(actions):
        unplaced[action.tool].append(position)
    turns = []
    for message in messages:
        role = str(message.get("role"))
        role = _ROLES.get(role, role)
        if role in ("tool", "function") and id(message.get("content")) in results:
            continue
        kind = role if role in ("system", "user", "assistant") else "other"
        turns += [Turn(kind, content) for content in _said(message, results)]
        for _ in actions_in([message]):
            call = told.popleft()
            if waiting := unplaced[call.tool]:
                same = (i for i in waiting if actions[i].args == call.args)
                waiting.remove(position := next(same, waiting[0]))
                turns.append(_call(actions[position], position, call.result))
            else:
                turns.append(Turn("call", call.result, call))
    rest = sorted(position for waiting in unplaced.values() for position in waiting)
    return turns + [_call(actions[position], position, None) for position in rest]


def _call(action: Action, position: int, told_result: Any) -> Turn:
    return Turn("call", told_result if action.result is None else action.result, action, position)


def _said(message: dict[str, Any], results: set[int]) -> list[Any]:
    """A message's contents, less the calls and results, which are shown as calls."""
    content = message.get("content") or message.get("parts")
    if not content:
        known = "role" in message or _is_shown_as_call(message, results)
        return [] if known else [message]
    if not isinstance(content, list):
        return [content]
    return [_words(block) for block in content if not _is_shown_as_call(block, results)]


def _is_shown_as_call(block: Any, results: set[int]) -> bool:
    if not isinstance(block, dict):
        return False
    if str(block.get("type")) in _RESULT:
        return any(id(value) in results for value in block.values())
    return bool(_RESULT_KEYS & block.keys() or actions_in([block]))


def _words(block: Any) -> Any:
    if isinstance(block, dict) and any(block.get("type") == kind for kind in _PLAIN):
        return block.get("text") or block.get("content") or block
    return block
