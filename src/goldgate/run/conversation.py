"""Holds a conversation with an agent of any kind: one call of it for each turn of the user."""

import os
from typing import Any

import msgspec

from goldgate.agents.base import Call
from goldgate.core.text import shorten
from goldgate.core.values import as_text, json_equal, to_json
from goldgate.records.case import Case
from goldgate.records.events import scripted_turns
from goldgate.records.models import ModelFailed
from goldgate.records.reported import actions_in, normalize_trace
from goldgate.records.tools import Scene
from goldgate.records.trace import Action, Incident, Trace
from goldgate.run.calls import Ask, carry_over
from goldgate.run.simulated_user import SimulatedUser

Messages = list[dict[str, Any]]


async def converse(
    case: Case, repeat: int, scene: Scene, user: SimulatedUser | None, ask: Ask, whole: Trace
) -> Incident | None:
    """Adds the conversation to `whole`. It ends early at a failure or an escalation."""
    script = iter(scripted_turns(case))
    # The id is new at every attempt, so an agent that keeps state by it never meets an old one.
    beside = case.input if isinstance(case.input, dict) else {}
    beside = beside | {"conversation": os.urandom(8).hex()}
    spoken: Messages = []
    reported: Messages = []
    try:
        while message := next(script, None) or (user and await user.say(spoken)):
            spoken.append({"role": "user", "content": message})
            said = [each["content"] for each in spoken[::2]]
            whole.input = said if case.input is None else None  # else the case's is kept
            scene.event = f"turn-{len(said)}"
            given = beside | {"message": message, "messages": list(spoken)}
            part = await ask(Call(case.id, repeat, given, msgspec.structs.replace(scene)))
            if isinstance(part, Incident):
                return part
            before, reported = reported, normalize_trace(part, live=True).messages or []
            _keep_this_turn(part, spoken, before)
            carry_over(part, whole, scene, first=len(said) == 1)
            if part.failure or part.escalated:
                break
            spoken.append({"role": "assistant", "content": _as_text(part.output)})
    except ModelFailed as error:
        whole.failure, whole.error = "harness", shorten(f"the simulated user failed: {error}", 2000)
    if user:
        usage = to_json(msgspec.to_builtins(user.usage))
        whole.metadata = {"user": {"done": user.done, "usage": usage}}
    return None


def _keep_this_turn(part: Trace, spoken: Messages, before: Messages) -> None:
    """An agent may report no messages, this turn's, or all so far. Each is kept once."""
    told, question = part.messages or [], spoken[-1]
    start = _turn_start(told, spoken, before) if len(spoken) > 1 else 0
    if start and part.actions:
        every, old = actions_in(told) or [], actions_in(told[:start]) or []
        part.actions = _without_retold(part.actions, every, old)
    turn = told[start:]
    if not any(map(_is_users, turn)):
        briefs = sum(message.get("role") in ("system", "developer") for message in turn[:1])
        turn.insert(briefs, question)
    last = turn[-1]
    replied = last.get("role") == "assistant" and last.get("content")
    if part.failure is None and part.output is not None and not replied:
        turn.append({"role": "assistant", "content": _as_text(part.output)})
    part.messages = turn


def _turn_start(told: Messages, spoken: Messages, before: Messages) -> int:
    """How many of the reported messages only repeat earlier turns."""
    for index in reversed(range(len(told))):
        if _is_users(told[index]) and told[index].get("content") == spoken[-1]["content"]:
            return index
    # The agent reworded the user's message, or left it out.
    if any(map(_is_users, before)) and told[: len(before)] == before and len(told) > len(before):
        return len(before)
    start = int(bool(told) and told[0].get("role") in ("system", "developer"))
    history = spoken[:-1]
    return start + len(history) * (told[start : start + len(history)] == history)


def _is_users(message: dict[str, Any]) -> bool:
    """In Anthropic's format, tool results come in the user's name too."""
    content = message.get("content")
    blocks = content if isinstance(content, list) else ()
    results = any(isinstance(b, dict) and b.get("type") == "tool_result" for b in blocks)
    return message.get("role") == "user" and not results


def _without_retold(actions: list[Action], told: list[Action], old: list[Action]) -> list[Action]:
    """Drops the actions that were read from the messages of earlier turns."""
    if len(actions) < len(told):  # the agent listed its actions itself
        return actions
    kept = list(actions)
    for earlier in old:
        for index, action in enumerate(kept):
            unseen = action.time is None  # only the gateway sets it
            if unseen and action.tool == earlier.tool and json_equal(action.args, earlier.args):
                del kept[index]
                break
    return kept


def _as_text(output: Any) -> str:
    if output is None:
        return ""
    return as_text(output)
