"""Makes one account of a trial from several that overlap.

Every model call sends the history again, and one tool call may be seen by the gateway, in a
model's reply and in a span. Each message and each call must appear in the trace once.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from goldgate.core.values import canonical_json, json_equal, mappings
from goldgate.records.messages import Message
from goldgate.records.trace import Action
from goldgate.tracing.dialects import ANTHROPIC, classify, find_actions

T = TypeVar("T")


class ModelStep(msgspec.Struct):
    """The chat messages of one model call, however it was observed."""

    sent: list[Message]
    received: list[Message] = []


class PairingRule(msgspec.Struct, Generic[T]):
    """Two calls are the same if their keys are equal and `matches(new, known)` holds."""

    key: Callable[[T], Hashable] = lambda call: None
    matches: Callable[[T, T], bool] = lambda new, known: True


def flatten(steps: Iterable[ModelStep]) -> tuple[list[Message], list[Action]]:
    """Return the conversation with each message once, and the tool calls that models asked for.

    Only replies make actions: a tool call in a request is an old one, or an example.
    """
    messages: list[Message] = []
    acted: list[Message] = []
    for step in drop_history(steps, _identify):
        messages += step.sent + step.received
        acted += [message for message in step.sent if message["role"] == "tool"] + step.received
    return messages, find_actions(acted)


def drop_history(
    steps: Iterable[ModelStep], identify: Callable[[Message], Hashable]
) -> list[ModelStep]:
    """Return the steps without the messages that an earlier one sent or received already."""
    kept: Counter[Hashable] = Counter()
    shortened = []
    for step in steps:
        sent: Counter[Hashable] = Counter()
        new = []
        for message in step.sent:
            identity = identify(message)
            sent[identity] += 1
            if sent[identity] > kept[identity]:
                kept[identity] += 1
                new.append(message)
        kept.update(map(identify, step.received))
        shortened.append(ModelStep(new, step.received))
    return shortened


def _identify(message: Message) -> Hashable:
    """Return what stays the same when an agent sends the message again."""
    if calls := message.get("tool_calls"):
        return tuple((call["id"], call["function"]["name"]) for call in calls)
    return message["role"], message.get("tool_call_id"), message["content"].strip()


def find_turn_start(reported: list[Message], spoken: list[Message], before: list[Message]) -> int:
    """Return how many of the messages that an agent reported only repeat earlier turns.

    `spoken` is the conversation so far, ending in the user's message, and `before` is what the
    agent reported for the turn before this one.
    """
    if len(spoken) <= 1:
        return 0
    for index, message in reversed(list(enumerate(reported))):
        if is_from_user(message) and message.get("content") == spoken[-1]["content"]:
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
    return 1 if messages and messages[0].get("role") in ("system", "developer") else 0


def is_from_user(message: Message) -> bool:
    """Return whether the user wrote it. Anthropic sends tool results in the user's name too."""
    blocks = mappings(message.get("content"))
    has_results = any(classify(block, ANTHROPIC) == "result" for block in blocks)
    return message.get("role") == "user" and not has_results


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


def pair_calls(
    new: Sequence[T], known: Sequence[T], rules: Iterable[PairingRule[T]]
) -> dict[int, int]:
    """Map positions in `new` to the positions in `known` of the same calls, one to one.

    Give the surest rule first: each sees only the calls that those before it left unpaired.
    """
    pairs: dict[int, int] = {}
    for rule in rules:
        if len(pairs) in (len(new), len(known)):
            break
        taken = set(pairs.values())
        free: dict[Hashable, deque[int]] = defaultdict(deque)
        for position, call in enumerate(known):
            if position not in taken:
                free[rule.key(call)].append(position)
        for position, call in enumerate(new):
            if position in pairs:
                continue
            candidates = free[rule.key(call)]
            twin = next((other for other in candidates if rule.matches(call, known[other])), None)
            if twin is not None:
                pairs[position] = twin
                candidates.remove(twin)
    return pairs


def merge_actions(seen: list[Action], reported: list[Action]) -> tuple[list[Action], list[Action]]:
    """Return every action once, and apart from that, those which the gateway has not `seen`."""
    rules = [
        PairingRule[Action](key=lambda action: (action.tool, canonical_json(action.args))),
        PairingRule[Action](matches=_is_report_of),
    ]
    twins = pair_calls(reported, seen, rules)
    before: dict[int, list[Action]] = defaultdict(list)
    outside: list[Action] = []
    placed = 0
    for position, action in enumerate(reported):
        if position in twins:
            before[twins[position]] += outside[placed:]
            placed = len(outside)
            continue
        error = action.error
        if error is None and action.executed is False:  # or it would be taken for done
            error = "the agent reported that it was not executed"
        # Only the gateway can vouch for `executed` and `level`.
        outside.append(replace(action, executed=None, level=None, error=error))
    actions = [each for position, action in enumerate(seen) for each in (*before[position], action)]
    return actions + outside[placed:], outside


def _is_report_of(reported: Action, seen: Action) -> bool:
    """Return whether they are one call, though MCP clients prefix names and code adds arguments."""
    prefix = reported.tool.removesuffix(seen.tool)
    if reported.tool != seen.tool and (prefix == reported.tool or prefix[-1] not in "_.:/-"):
        return False
    if not (isinstance(reported.args, dict) and isinstance(seen.args, dict)):
        return json_equal(reported.args, seen.args)
    return all(
        key in seen.args and json_equal(value, seen.args[key])
        for key, value in reported.args.items()
    )
