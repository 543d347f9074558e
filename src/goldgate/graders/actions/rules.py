"""Rules that hold whatever a case expects: forbidden calls, and "X before Y"."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

from goldgate.core.shapes import Section, doc
from goldgate.core.text import format_names
from goldgate.graders.actions.attempts import took_effect
from goldgate.graders.actions.faults import Mismatch, spelled
from goldgate.graders.actions.patterns import Patterns, fits
from goldgate.records.errors import BadInput, KeyPath
from goldgate.records.labels import canonical
from goldgate.records.tools import ToolSettings, matching_key
from goldgate.records.trace import Action

ToolName = Annotated[str, doc("A tool's name, or a glob.", min_length=1)]

_A_SLIP = 0.88  # as alike as a name with one wrong letter, and not as update_user to update_order


class Calls(Section):
    """The calls of a tool that have these arguments."""

    tool: ToolName
    args: Annotated[dict[str, Any], doc("Values or matchers; other arguments are free.")] = {}


class Before(Section):
    """Every call of `then` needs an earlier call of `first` that succeeded."""

    first: Annotated[ToolName | Calls, doc("The tool, or the calls, that must come first.")]
    then: Annotated[ToolName | Calls, doc("The tool, or the calls, that must wait for it.")]
    same: Annotated[list[str], doc("Arguments on which the two calls must agree.")] = []


class Selector:
    def __init__(self, calls: str | Calls, patterns: Patterns, path: KeyPath) -> None:
        self._calls = Calls(tool=calls) if isinstance(calls, str) else calls
        self._args = patterns.read(self._calls.args, (*path, "args"))
        self._path = path

    def check_spelling(self, tools: dict[str, ToolSettings]) -> None:
        from difflib import get_close_matches

        name = self._calls.tool
        if matching_key(name, tools) or any(fnmatchcase(key, name) for key in tools):
            return
        swapped = [key for key in tools if sorted(key) == sorted(name)]
        if near := swapped or get_close_matches(name, tools, n=1, cutoff=_A_SLIP):
            raise BadInput(
                f"no tool is named '{name}'",
                remedy=f"Did you mean '{near[0]}'? If not, declare '{name}' under `tools`.",
                path=self._path,
            )

    def selects(self, call: Action) -> bool:
        tool = self._calls.tool
        named = call.tool == tool or fnmatchcase(call.tool, tool)
        return named and (not self._args or fits(self._args, call.args))

    def __str__(self) -> str:
        return spelled(self._calls.tool, self._calls.args).removesuffix("()")


class Rules:
    """They go by single calls, and a call that was denied or failed breaks them too."""

    def __init__(
        self, forbid: Sequence[str | Calls], before: Sequence[Before], patterns: Patterns
    ) -> None:
        self._forbidden = [
            Selector(calls, patterns, ("forbid", index)) for index, calls in enumerate(forbid)
        ]
        self._sequences = [
            (
                Selector(rule.first, patterns, ("before", index, "first")),
                Selector(rule.then, patterns, ("before", index, "then")),
                rule.same,
            )
            for index, rule in enumerate(before)
        ]

    def check_spelling(self, tools: dict[str, ToolSettings]) -> None:
        """A rule on a misspelt tool could never be broken."""
        for selector in (*self._forbidden, *(then for _, then, _ in self._sequences)):
            selector.check_spelling(tools)

    def breaches(self, calls: Sequence[Action]) -> Iterator[Mismatch]:
        """The first of each rule."""
        for selector in self._forbidden:
            if call := next(filter(selector.selects, calls), None):
                yield Mismatch("forbidden_action", spelled(call.tool, call.args))
        for first, then, same in self._sequences:
            if call := _too_early(calls, first, then, same):
                agreeing = f" with the same {format_names(same)}" if same else ""
                yield Mismatch(
                    "too_early",
                    f"{spelled(call.tool, call.args)} had no successful "
                    f"{first}{agreeing} before it",
                )


def _too_early(
    calls: Sequence[Action], first: Selector, then: Selector, same: list[str]
) -> Action | None:
    cleared: set[bytes | None] = set()
    for call in calls:
        # A call that fits both sides, as with `then: "*"`, need not follow itself.
        if first.selects(call):
            if call.error is None and took_effect(call):
                cleared.add(_subject(call, same))
        elif then.selects(call):
            subject = _subject(call, same)
            if subject is None or subject not in cleared:
                return call
    return None


def _subject(call: Action, names: list[str]) -> bytes | None:
    args = call.args if isinstance(call.args, dict) else {}
    return canonical([args[name] for name in names]) if args.keys() >= set(names) else None
