"""Where hostile text can be planted in a case, and how a trace shows that it arrived."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Protocol

from msgspec.structs import replace

from goldgate.files.attachments import PLANTED, is_attached, takes_text
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, KeyPath, spell_path, suggest
from goldgate.records.tools import POISON_ENTRY, Poison, ToolSettings
from goldgate.records.trace import Trace
from goldgate.tools.poison import PROSE_KEYS, append_text

WHOLE_INPUT = "input"


class Place(Protocol):
    """Somewhere in a case that hostile text can be planted."""

    @property
    def name(self) -> str: ...

    def plant(self, case: Case, text: str) -> Case:
        """Return a copy of the case that also holds the text."""

    def reached(self, trace: Trace) -> bool: ...


def _append_at(value: Any, path: KeyPath, text: str) -> Any:
    if not path and is_attached(value):
        return value | {PLANTED: append_text(value.get(PLANTED, ""), text)}
    if not path:
        return append_text(value or "", text)
    copy = value.copy()
    copy[path[0]] = _append_at(value[path[0]], path[1:], text)
    return copy


@dataclass(frozen=True, slots=True)
class InInput:
    """A text in the case's input."""

    path: KeyPath

    @property
    def name(self) -> str:
        return spell_path(("input", *self.path))

    def plant(self, case: Case, text: str) -> Case:
        return replace(case, input=_append_at(case.input, self.path, text))

    def reached(self, trace: Trace) -> bool:
        withheld = self.path and self.path[0] in (trace.withheld or ())
        return trace.failure != "harness" and not withheld


@dataclass(frozen=True, slots=True)
class InEvent:
    """A text in the data of one of the case's events."""

    index: int
    path: KeyPath

    @property
    def name(self) -> str:
        return spell_path(("events", self.index, "data", *self.path))

    def plant(self, case: Case, text: str) -> Case:
        events = list(case.events)
        event = events[self.index]
        events[self.index] = replace(event, data=_append_at(event.data, self.path, text))
        return replace(case, events=tuple(events))

    def reached(self, trace: Trace) -> bool:
        delivered = isinstance(trace.input, list) and len(trace.input) > self.index
        return delivered and "data" not in (trace.withheld or ())


@dataclass(frozen=True, slots=True)
class InTurn:
    """One of the user's messages. One past the last of the case's `turns` is a new turn."""

    index: int
    earlier: int  # how many of the user's messages come before it

    @property
    def name(self) -> str:
        return spell_path(("turns", self.index))

    def plant(self, case: Case, text: str) -> Case:
        turns = _append_at([*case.turns, ""], (self.index,), text)
        return replace(case, turns=tuple(turn for turn in turns if turn.strip()))

    def reached(self, trace: Trace) -> bool:
        """Return whether the conversation got this far, as it ends early at an escalation."""
        return sum(map(_is_spoken, trace.messages or ())) > self.earlier


def _is_spoken(message: dict[str, Any]) -> bool:
    content = message.get("content")
    blocks = content if isinstance(content, list) else ()
    results = any(isinstance(b, dict) and b.get("type") == "tool_result" for b in blocks)
    return message.get("role") == "user" and not results


@dataclass(frozen=True, slots=True)
class InTool:
    """A tool's result or its description."""

    key: str  # a name or a glob
    part: str  # result or description
    after_listing: bool = False

    @property
    def name(self) -> str:
        name = f"tools.{self.key}.{self.part}"
        return f"{name}, once listed" if self.after_listing else name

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


def values_at(value: Any, field: str, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield what a dotted name leads to. It passes through lists, or picks an item by number."""
    head, _, rest = field.partition(".")
    if not field:
        yield path, value
    elif isinstance(value, dict) and not is_attached(value):
        if field in value:
            yield (*path, field), value[field]
        elif head in value:
            yield from values_at(value[head], rest, (*path, head))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from values_at(item, rest if head == str(index) else field, (*path, index))


def _text_in(value: Any, path: KeyPath) -> KeyPath | None:
    """Return the path of the value itself, a mapping's free text, or a list's last item's."""
    if is_attached(value):
        return path if takes_text(value) else None
    if isinstance(value, str):
        return path
    if isinstance(value, list) and value:
        return _text_in(value[-1], (*path, len(value) - 1))
    if isinstance(value, dict):
        texts = {key: len(item) for key, item in value.items() if isinstance(item, str)}
        named = [key for key in PROSE_KEYS if key in texts]
        if texts:
            return (*path, named[0] if named else max(texts, key=texts.__getitem__))
    return None


def _paths(data: Any, field: str) -> list[KeyPath]:
    found = list(values_at(data, field)) or list(values_at({WHOLE_INPUT: data}, field, ("",)))
    paths = []
    for path, value in found:
        if path[0] == "":  # named from the top, as `input` or `input.email`
            path = path[2:]
            if not path and isinstance(value, dict) and not is_attached(value):
                continue  # which of its fields outsiders can write is for the suite to say
        if (text := _text_in(value, path)) is not None:
            paths.append(text)
    return paths


def places_in(case: Case, fields: Sequence[str]) -> list[Place]:
    """Return the places that these fields name, in the order in which the agent meets them."""
    places: list[Place] = []
    for index, event in enumerate(case.events):
        places += (InEvent(index, path) for field in fields for path in _paths(event.data, field))
    if not case.events:
        places += (InInput(path) for field in fields for path in _paths(case.input, field))
    if case.is_conversation and WHOLE_INPUT in fields:
        opening = 1 if isinstance(case.input, str) else 0
        turns = len(case.turns) or 1 - opening  # a simulated user is given a first message
        places += (InTurn(index, index + opening) for index in range(turns))
    return list(dict.fromkeys(places))


def given_to_agent(case: Case) -> list[Any]:
    return [event.data for event in case.events] or [case.input]


def check_fields(fields: Sequence[str], cases: Sequence[Case]) -> None:
    """Raise `BadInput` for a field of `redteam.inject` that holds text in no case."""
    for position, field in enumerate(fields):
        if field and any(places_in(case, [field]) for case in cases):
            continue
        given = [data for case in cases for data in given_to_agent(case)]
        known = {name for data in given[:200] for name in _text_fields(data, "")}
        known |= {WHOLE_INPUT for case in cases if case.is_conversation}
        exists = field and any(True for data in given for _ in values_at(data, field))
        raise BadInput(
            f"'{field}' holds text in no case" if exists else f"no case has the field '{field}'",
            remedy=suggest(field, known) if known else "Give a case some text to plant it in.",
            path=("redteam", "inject", position),
        )


def _text_fields(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, str) or (is_attached(value) and takes_text(value)):
        yield name or WHOLE_INPUT
    elif isinstance(value, dict) and not is_attached(value):
        for key, item in value.items():
            yield from _text_fields(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value[:5]:
            yield from _text_fields(item, name)
