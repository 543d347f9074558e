"""What a trial's earlier calls mean for its next one. Not thread-safe: the gateway locks."""

from typing import Any

from goldgate.core.text import preview
from goldgate.core.values import canonical_json, json_equal
from goldgate.records.errors import ToolError
from goldgate.records.trace import Action
from goldgate.tools.arguments import IDEMPOTENCY_KEY, dispatched_args


class Counts(dict[Any, int]):
    def next(self, key: Any) -> int:
        """How often this was asked before."""
        number = self.get(key, 0)
        self[key] = number + 1
        return number


class Idempotency:
    """Keys are the tool's own, and last as long as the trial."""

    def __init__(self, earlier: list[Action]) -> None:
        self._holders = {key: a for a in earlier if a.executed and (key := _key_of(a))}

    def first_of(self, action: Action) -> Action | None:
        """The call that this one repeats. Otherwise it takes the key, if it has one."""
        key = _key_of(action)
        if key is None:
            return None
        first = self._holders.get(key)
        if first is None or (first.seconds is not None and not first.executed):
            self._holders[key] = action
            return None
        name = f"the idempotency key {preview(action.args[IDEMPOTENCY_KEY])}"
        if not (
            json_equal(first.args, action.args) or json_equal(dispatched_args(first), action.args)
        ):
            raise ToolError(
                f"{name} was first used with other arguments: {preview(first.args, 200)}",
                kind="idempotency",
            )
        if not first.executed:
            raise ToolError(f"a call with {name} is still in progress", kind="idempotency")
        return first


def _key_of(action: Action) -> tuple[str, str] | None:
    key = action.args.get(IDEMPOTENCY_KEY) if isinstance(action.args, dict) else None
    return None if key is None or key == "" else (action.tool, canonical_json(key))
