"""Lays a trace out as turns, with each tool call beside its result."""

from typing import Any, NamedTuple

from goldgate.core.values import canonical_json
from goldgate.records.trace import Action, Trace
from goldgate.tracing.dialects import RESULT_KEYS, TOOL_ROLES, classify, find_actions
from goldgate.tracing.flatten import PairingRule, pair_calls

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system"}
_SAME_CALL = [
    PairingRule[Action](key=lambda action: (action.tool, canonical_json(action.args))),
    PairingRule[Action](key=lambda action: action.tool),
]


class Turn(NamedTuple):
    kind: str  # system, user, assistant, call or other
    content: Any = None
    action: Action | None = None
    position: int | None = None  # among the trace's actions


def conversation_of(trace: Trace) -> list[Turn]:
    """Actions that no message mentions come last. Nothing that was said is dropped."""
    messages, actions = trace.messages or [], trace.actions or []
    told = find_actions(messages)
    results = {id(action.result) for action in told}
    positions = pair_calls(told, actions, _SAME_CALL)
    upcoming = enumerate(told)
    turns = []
    for message in messages:
        role = str(message.get("role"))
        role = _ROLES.get(role, role)
        if role in TOOL_ROLES and id(message.get("content")) in results:
            continue
        kind = role if role in ("system", "user", "assistant") else "other"
        turns += [Turn(kind, content) for content in _said(message, results)]
        for _ in find_actions([message]):
            number, call = next(upcoming)
            if (position := positions.get(number)) is None:
                turns.append(Turn("call", call.result, call))
            else:
                turns.append(_call(actions[position], position, call.result))
    rest = sorted(set(range(len(actions))) - set(positions.values()))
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
    if classify(block) == "result":
        return any(id(value) in results for value in block.values())
    return bool(block.keys() & RESULT_KEYS or find_actions([block]))


def _words(block: Any) -> Any:
    if isinstance(block, dict) and (block.get("type") is None or classify(block) == "text"):
        return block.get("text") or block.get("content") or block
    return block
