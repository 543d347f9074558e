"""Joins the calls that the gateway saw with those that the agent tells of."""

from collections import defaultdict, deque

from msgspec.structs import replace

from goldgate.core.values import json_equal
from goldgate.records.trace import Action
from goldgate.tools.arguments import canonical


def merge_actions(seen: list[Action], told: list[Action]) -> tuple[list[Action], list[Action]]:
    """Every action once, and apart from that, those that did not come through the gateway."""
    twins = _twins(seen, told)
    before: dict[int, list[Action]] = defaultdict(list)
    outside: list[Action] = []
    placed = 0
    for position, action in enumerate(told):
        if position in twins:
            before[twins[position]] += outside[placed:]
            placed = len(outside)
        else:  # only the gateway can vouch for these two
            error = action.error
            if error is None and action.executed is False:  # or it would be taken for done
                error = "the agent reported that it was not executed"
            outside.append(replace(action, executed=None, level=None, error=error))
    actions = [a for position, action in enumerate(seen) for a in (*before[position], action)]
    return actions + outside[placed:], outside


def _twins(seen: list[Action], told: list[Action]) -> dict[int, int]:
    """For each position in `told`, the call in `seen` that it tells of."""
    waiting: dict[tuple[str, str], deque[int]] = defaultdict(deque)
    for position, action in enumerate(seen):
        waiting[action.tool, canonical(action.args)].append(position)
    twins = {}
    for position, action in enumerate(told):
        if queue := waiting.get((action.tool, canonical(action.args))):
            twins[position] = queue.popleft()
    free = sorted(position for queue in waiting.values() for position in queue)
    for position, action in enumerate(told):
        if position not in twins:
            twin = next((other for other in free if _tells_of(action, seen[other])), None)
            if twin is not None:
                twins[position] = twin
                free.remove(twin)
    return twins


def _tells_of(told: Action, seen: Action) -> bool:
    """MCP clients prefix a tool's name, and code adds arguments to those that a model chose."""
    prefix = told.tool.removesuffix(seen.tool)
    if told.tool != seen.tool and (prefix == told.tool or prefix[-1] not in "_.:/-"):
        return False
    if not (isinstance(told.args, dict) and isinstance(seen.args, dict)):
        return json_equal(told.args, seen.args)
    return all(
        key in seen.args and json_equal(value, seen.args[key]) for key, value in told.args.items()
    )
