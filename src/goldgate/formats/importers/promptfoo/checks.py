"""The graders of one test, from all of its assertions."""

from collections.abc import Iterator
from typing import Any

from goldgate.formats.importers.leftovers import Leftovers, Unportable
from goldgate.formats.importers.promptfoo.assertions import Fill, graders_for

Placed = tuple[str, dict[str, Any]]  # an assertion, after its place


class Checks:
    def __init__(self, config: dict[str, Any], left: Leftovers) -> None:
        self._config = config
        self._left = left

    def graders(
        self, assertions: list[Placed], threshold: Any, fill: Fill, spoilt: str
    ) -> list[Any]:
        """`spoilt` says why no assertion of the test can be carried over, if there is a reason."""
        counted = []
        for where, assertion in assertions:
            assertion = self._resolved(assertion)
            if assertion.get("weight") == 0:
                self._left.add(where, "an assertion of weight 0", "it never fails a test")
            else:
                counted.append((where, assertion))
        if threshold is not None and not _needs_all([a for _, a in counted], threshold):
            spoilt = spoilt or "under a `threshold` it may fail, whereas every grader must pass"
        return [g for placed in counted for g in self._graders(*placed, threshold, fill, spoilt)]

    def _graders(
        self, where: str, assertion: dict[str, Any], threshold: Any, fill: Fill, spoilt: str
    ) -> Iterator[Any]:
        inner = assertion.get("assert")
        if assertion.get("metric"):
            self._left.add(where, "`metric`", "results name a grade by its grader")
        if assertion.get("type") == "assert-set" and _are_mappings(inner):
            parts = [(f"{where}.assert[{index}]", part) for index, part in enumerate(inner or ())]
            if threshold is not None:
                spoilt = spoilt or "its set counts as a share of the test's `threshold`"
            if any("$ref" in part and "assert" in self._resolved(part) for _, part in parts):
                parts, spoilt = [], "one set refers to another"
            if parts:
                yield from self.graders(parts, assertion.get("threshold"), fill, spoilt)
                return
        try:
            if spoilt:
                raise Unportable(spoilt)
            yield from graders_for(assertion, fill)
        except Unportable as why:
            what = f"the assertion {assertion.get('type') or assertion.get('$ref')}"
            yield self._left.check(where, what, str(why), assertion.get("value"))

    def _resolved(self, assertion: dict[str, Any]) -> dict[str, Any]:
        """What a `$ref` into the configuration names. Any other is left as it is."""
        reference = str(assertion.get("$ref"))
        target: Any = self._config
        if not reference.startswith("#/"):
            return assertion
        for key in reference[2:].split("/"):
            if not isinstance(target := target.get(key), dict):
                return assertion
        return dict(target) | {key: value for key, value in assertion.items() if key != "$ref"}


def _are_mappings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _needs_all(assertions: list[dict[str, Any]], threshold: Any) -> bool:
    """Whether the weighted share of passes misses the threshold as soon as any one fails."""
    weights = [assertion.get("weight", 1) for assertion in assertions]
    if not weights or not all(isinstance(n, int | float) and n > 0 for n in (*weights, threshold)):
        return False
    return bool((sum(weights) - min(weights)) / sum(weights) < threshold <= 1)
