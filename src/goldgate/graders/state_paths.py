"""Looks into a state by JMESPath, which by itself gives null for a null, a gap and a typo alike."""

from difflib import get_close_matches
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.visitor import TreeInterpreter

from goldgate.core.text import preview
from goldgate.graders.answer import MISSING
from goldgate.records.errors import BadInput

_CHAINS = ("subexpression", "index_expression", "pipe")


class StatePath:
    """A compiled JMESPath, with the node that it ends on."""

    def __init__(self, text: str) -> None:
        try:
            self.tree: Any = jmespath.compile(text).parsed
        except JMESPathError:
            raise BadInput(
                f"{preview(text)} is not a valid JMESPath",
                remedy="Write text as 'paid' and numbers as `20`: "
                "length(payments.charges[?amount > `20`]).",
                path=("path",),
            ) from None
        self.filters = _has_filter(self.tree)
        self.last = self.tree
        while self.last["type"] in _CHAINS:
            self.last = self.last["children"][-1]


def _has_filter(node: Any) -> bool:
    return isinstance(node, dict) and (
        node["type"] == "filter_projection" or any(map(_has_filter, node["children"]))
    )


class PathSearch(TreeInterpreter):
    """One path's search of a trial's states. It notes which of the path's keys were there."""

    def __init__(self, path: StatePath) -> None:
        super().__init__()
        self._path = path
        self._found: set[str] = set()
        self._beside: dict[str, set[str]] = {}  # the keys that stood where a missing one did not
        self._ended_on_key = False

    def find(self, state: Any) -> Any:
        """Return what the path selects, or MISSING. Raise BadInput if it cannot be worked out."""
        self._ended_on_key = False
        try:
            value = self.visit(self._path.tree, state)
        except (JMESPathError, TypeError) as error:
            if isinstance(error, JMESPathTypeError) and error.current_value is None:
                return MISSING
            raise BadInput(str(error)) from None
        return MISSING if value is None and not self._ended_on_key else value

    def visit_field(self, node: Any, value: Any) -> Any:
        if not isinstance(value, dict):
            return None
        key = node["value"]
        if key in value:
            self._found.add(key)
            self._ended_on_key = self._ended_on_key or node is self._path.last
        else:
            self._beside.setdefault(key, set()).update(value)
        return value.get(key)

    def absent(self) -> dict[str, list[str]]:
        """Return the keys that were looked for and never found, with those that were there."""
        return {k: sorted(there) for k, there in self._beside.items() if k not in self._found}

    def typo(self) -> str | None:
        for key, there in self.absent().items():
            if nearest := get_close_matches(key, there, n=1, cutoff=0.8):
                return f"nothing has the key '{key}'. Did you mean '{nearest[0]}'?"
        return None
