"""Holds a conversation with an agent of any kind: one call of it for each turn of the user."""

import os
from typing import Any

import msgspec

from goldgate.agents.base import Call
from goldgate.core.text import shorten
from goldgate.core.values import as_text, to_json
from goldgate.records.case import Case, scripted_turns
from goldgate.records.models import ModelFailed
from goldgate.records.tools import Scene
from goldgate.records.trace import Incident, Trace
from goldgate.run.calls import Ask, carry_over
from goldgate.run.simulated_user import SimulatedUser
from goldgate.tracing.flatten import (
    count_system_prompts,
    drop_earlier_actions,
    find_turn_start,
    is_from_user,
)
from goldgate.tracing.reported import normalize_trace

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
    start = find_turn_start(told, spoken, before)
    if start and part.actions:
        part.actions = drop_earlier_actions(part.actions, told, start)
    turn = told[start:]
    if not any(map(is_from_user, turn)):
        turn.insert(count_system_prompts(turn), question)
    last = turn[-1]
    replied = last.get("role") == "assistant" and last.get("content")
    if part.failure is None and part.output is not None and not replied:
        turn.append({"role": "assistant", "content": _as_text(part.output)})
    part.messages = turn


def _as_text(output: Any) -> str:
    if output is None:
        return ""
    return as_text(output)
