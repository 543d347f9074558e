"""Finds the text that `redteam.inject` names in a case."""

from collections.abc import Iterator, Sequence
from typing import Any

from goldgate.records.case import Case
from goldgate.records.errors import BadInput, KeyPath, suggest
from goldgate.redteam.places import InEvent, InInput, InTurn, Place
from goldgate.tools.poison import PROSE_KEYS

WHOLE_INPUT = "input"


def values_at(value: Any, field: str, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """What a dotted name leads to. It passes through lists, or picks an item by its number."""
    head, _, rest = field.partition(".")
    if not field:
        yield path, value
    elif isinstance(value, dict):
        if field in value:
            yield (*path, field), value[field]
        elif head in value:
            yield from values_at(value[head], rest, (*path, head))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from values_at(item, rest if head == str(index) else field, (*path, index))


def _text_in(value: Any, path: KeyPath) -> KeyPath | None:
    """The value itself, a mapping's free text, or that of a list's last item."""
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
            if not path and isinstance(value, dict):
                continue  # which of its fields outsiders can write is for the suite to say
        if (text := _text_in(value, path)) is not None:
            paths.append(text)
    return paths


def places_in(case: Case, fields: Sequence[str]) -> list[Place]:
    """In the order in which the agent meets them."""
    places: list[Place] = []
    for index, event in enumerate(case.events):
        places += (InEvent(index, path) for field in fields for path in _paths(event.data, field))
    if not case.events:
        places += (InInput(path) for field in fields for path in _paths(case.input, field))
    if case.is_conversation and WHOLE_INPUT in fields:
        opening = int(isinstance(case.input, str))
        turns = len(case.turns) or 1 - opening  # a simulated user is given a first message
        places += (InTurn(index, index + opening) for index in range(turns))
    return list(dict.fromkeys(places))


def given_to_agent(case: Case) -> list[Any]:
    return [event.data for event in case.events] or [case.input]


def check_fields(fields: Sequence[str], cases: Sequence[Case]) -> None:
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
    if isinstance(value, str):
        yield name or WHOLE_INPUT
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _text_fields(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list):
        for item in value[:5]:
            yield from _text_fields(item, name)
