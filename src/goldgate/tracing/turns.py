"""Tells what an agent reported for this turn of a conversation from what it repeated."""

from goldgate.core.values import json_equal
from goldgate.records.messages import Message
from goldgate.records.trace import Action
from goldgate.tracing.dialects import find_actions
from goldgate.tracing.pairing import PairingRule, pair_calls
from goldgate.tracing.parts import ResultItem, Text, split_message


def find_turn_start(reported: list[Message], spoken: list[Message], before: list[Message]) -> int:
    """Return how many of the messages that an agent reported only repeat earlier turns.

    `spoken` is the conversation so far, ending in the user's message, and `before` is what the
    agent reported for the turn before this one.
    """
    if len(spoken) <= 1:
        return 0
    for index, message in reversed(list(enumerate(reported))):
        if is_from_user(message) and _list_texts(message) == _list_texts(spoken[-1]):
            return index
    # The agent reworded the user's message, or left it out.
    extends_last_report = len(reported) > len(before) and reported[: len(before)] == before
    if extends_last_report and any(map(is_from_user, before)):
        return len(before)
    start, history = count_system_prompts(reported), spoken[:-1]
    end = start + len(history)
    return end if reported[start:end] == history else start


def count_system_prompts(messages: list[Message]) -> int:
    """Return 1 if the messages open with a system prompt, else 0."""
    return 1 if messages and split_message(messages[0])[0] in ("system", "developer") else 0


def is_from_user(message: Message) -> bool:
    """Return whether the user wrote it. Anthropic sends tool results in the user's name too."""
    role, parts = split_message(message)
    return role == "user" and not any(isinstance(part, ResultItem) for part in parts)


def is_answer(message: Message) -> bool:
    """Return whether the agent said something in it."""
    return split_message(message)[0] == "assistant" and any(_list_texts(message))


def _list_texts(message: Message) -> list[str]:
    return [part.text for part in split_message(message)[1] if isinstance(part, Text)]


def drop_earlier_actions(
    actions: list[Action], reported: list[Message], turn_start: int
) -> list[Action]:
    """Return the actions without those that were read from the messages of earlier turns."""
    if len(actions) < len(find_actions(reported)):  # the agent listed its actions itself
        return actions
    # Only the gateway sets a time, and what it saw happened in this turn.
    rule = PairingRule[Action](
        key=lambda action: action.tool,
        matches=lambda old, action: action.time is None and json_equal(action.args, old.args),
    )
    repeated = set(pair_calls(find_actions(reported[:turn_start]), actions, [rule]).values())
    return [action for position, action in enumerate(actions) if position not in repeated]
