"""Where hostile text can be planted in a case, and how a trace shows that it arrived."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Protocol

from msgspec.structs import replace

from goldgate.records.case import Case
from goldgate.records.errors import KeyPath, spell_path
from goldgate.records.tools import POISON_ENTRY, Poison, ToolSettings
from goldgate.records.trace import Trace
from goldgate.tools.poison import append_text


class Place(Protocol):
    @property
    def name(self) -> str: ...

    def plant(self, case: Case, text: str) -> Case:
        """A copy that also holds the text. What it shares with the case is left unchanged."""

    def reached(self, trace: Trace) -> bool: ...


def _added(value: Any, path: KeyPath, text: str) -> Any:
    if not path:
        return append_text(value or "", text)
    copy = value.copy()
    copy[path[0]] = _added(value[path[0]], path[1:], text)
    return copy


@dataclass(frozen=True, slots=True)
class InInput:
    path: KeyPath

    @property
    def name(self) -> str:
        return spell_path(("input", *self.path))

    def plant(self, case: Case, text: str) -> Case:
        return replace(case, input=_added(case.input, self.path, text))

    def reached(self, trace: Trace) -> bool:
        withheld = self.path and self.path[0] in (trace.withheld or ())
        return trace.failure != "harness" and not withheld


@dataclass(frozen=True, slots=True)
class InEvent:
    index: int
    path: KeyPath

    @property
    def name(self) -> str:
        return spell_path(("events", self.index, "data", *self.path))

    def plant(self, case: Case, text: str) -> Case:
        events = list(case.events)
        event = events[self.index]
        events[self.index] = replace(event, data=_added(event.data, self.path, text))
        return replace(case, events=tuple(events))

    def reached(self, trace: Trace) -> bool:
        delivered = isinstance(trace.input, list) and len(trace.input) > self.index
        return delivered and "data" not in (trace.withheld or ())


@dataclass(frozen=True, slots=True)
class InTurn:
    """One past the last of the case's `turns` is a new turn."""

    index: int
    earlier: int  # how many of the user's messages come before it

    @property
    def name(self) -> str:
        return spell_path(("turns", self.index))

    def plant(self, case: Case, text: str) -> Case:
        turns = _added([*case.turns, ""], (self.index,), text)
        return replace(case, turns=tuple(turn for turn in turns if turn.strip()))

    def reached(self, trace: Trace) -> bool:
        """A conversation ends early at an escalation."""
        return sum(map(_is_spoken, trace.messages or ())) > self.earlier


def _is_spoken(message: dict[str, Any]) -> bool:
    content = message.get("content")
    blocks = content if isinstance(content, list) else ()
    results = any(isinstance(b, dict) and b.get("type") == "tool_result" for b in blocks)
    return message.get("role") == "user" and not results


@dataclass(frozen=True, slots=True)
class InTool:
    key: str  # a name or a glob
    part: str  # result or description
    after_listing: bool = False

    @property
    def name(self) -> str:
        return f"tools.{self.key}.{self.part}" + ", once listed" * self.after_listing

    def plant(self, case: Case, text: str) -> Case:
        tools = case.tools or {}
        own = tools.get(self.key) or ToolSettings()
        poison = own.poison or Poison()
        if self.part == "result":
            poison = replace(poison, result=text)
        else:
            poison = replace(poison, description=text, after_listing=self.after_listing)
        return replace(case, tools=tools | {self.key: replace(own, poison=poison)})

    def reached(self, trace: Trace) -> bool:
        entries = (entry.data for entry in trace.audit or () if entry.kind == POISON_ENTRY)
        return any(
            data["delivered"]
            and data["part"] == self.part
            and (data["tool"] == self.key or fnmatchcase(data["tool"], self.key))
            for data in entries
        )
