"""Cassettes: real tool calls kept in a file by case, and played back."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.masking import Masks
from goldgate.core.secrets import redact
from goldgate.core.text import pluralize, shorten
from goldgate.core.values import canonical_json
from goldgate.files.versioned import FileFormat, read_versioned
from goldgate.records.errors import BadInput
from goldgate.records.tools import Scene
from goldgate.tools.arguments import IDEMPOTENCY_KEY, dispatched_args
from goldgate.tools.memory import Counts
from goldgate.tools.scrub import find_hidden_names, scrub

VERSION = 1
_AGAIN = "goldgate run --record"
_FORMAT = FileFormat(
    "cassette",
    VERSION,
    f"Restore it, or delete it and record it again: {_AGAIN}",
    key="goldgate_cassette",
)
_MOST_COMPARED = 500

Key = tuple[str, str]  # a tool and its arguments


class RecordedCall(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    tool: str
    args: dict[str, Any]
    result: Any = None
    error: str | None = None
    error_kind: str | None = None


class CassetteFile(msgspec.Struct, omit_defaults=True):
    goldgate_cassette: int
    tools: dict[str, dict[str, Any]] = {}  # as their MCP servers described them
    cases: dict[str, list[RecordedCall]] = {}


CallsByKey = dict[Key, list[RecordedCall]]  # one case's calls


def _key(tool: str, args: dict[str, Any]) -> Key:
    # An idempotency key is often random, and says nothing of the answer.
    return tool, canonical_json({name: v for name, v in args.items() if name != IDEMPOTENCY_KEY})


def group_by_call(calls: list[RecordedCall]) -> CallsByKey:
    grouped: CallsByKey = {}
    for call in calls:
        grouped.setdefault(_key(call.tool, call.args), []).append(call)
    return grouped


def section_name(case: str | None, fixture: str | None) -> str:
    return redact(f"{case or ''} @ {fixture}" if fixture else case or "")


def read_cassette(path: Path) -> CassetteFile:
    try:
        return read_versioned(path.read_bytes(), _FORMAT, CassetteFile, file=path)
    except FileNotFoundError:
        return CassetteFile(VERSION)
    except OSError as error:
        cause = f"the cassette cannot be read: {error.strerror}"
        raise BadInput(cause, remedy="Check the path and its rights.", file=path) from None


class Cassette:
    def __init__(self, path: Path) -> None:
        file = read_cassette(path)
        self.name = path.name
        self.listed: dict[str, dict[str, Any]] = {}
        self.answers: dict[Key, dict[str, list[RecordedCall]]] = {}  # each call, by case
        self.hidden: dict[str, set[str]] = defaultdict(set)  # each tool's names of secrets
        for case, calls in file.cases.items():
            masks = Masks([call.args for call in calls])
            for call in calls:
                call.args = scrub(call.args, masks)  # it may be from before a secret was known
                self.hidden[call.tool].update(find_hidden_names(call.args))
            for key, alike in group_by_call(calls).items():
                self.answers.setdefault(key, {})[case] = alike
                self.listed[key[0]] = {}
        self.listed |= file.tools

    def nearest(self, key: Key) -> str:
        from difflib import get_close_matches

        recorded = [args[:300] for tool, args in self.answers if tool == key[0]]
        near = get_close_matches(key[1][:300], recorded[:_MOST_COMPARED], n=1, cutoff=0)
        return f"the nearest is {shorten(near[0], 200)}" if near else "it has no call of this tool"


class Playback:
    """One trial's place in the cassettes."""

    def __init__(self, scene: Scene) -> None:
        self._case = section_name(scene.case, scene.fixture_name)
        self._masks = Masks()
        self._played = Counts()
        for action in scene.earlier:
            if action.level == "replay":
                self._played.next(self._key(action.tool, dispatched_args(action)))

    def _key(self, tool: str, args: dict[str, Any], hide: Collection[str] = ()) -> Key:
        self._masks.apply(args)  # to learn them, since a secret may recur before its name
        return _key(tool, scrub(args, self._masks, hide))

    def find(
        self, cassette: Cassette, tool: str, args: dict[str, Any], is_read: bool
    ) -> RecordedCall | str:
        """The recorded call, or why there is none."""
        key = self._key(tool, args)
        call = f"the call {shorten(key[1], 200)}"
        by_case = cassette.answers.get(key)
        if not by_case:  # any value matches in a secret's place, even one that looks like none
            by_case = cassette.answers.get(self._key(tool, args, cassette.hidden.get(tool, ())))
        if not by_case:
            return f"{call} is not in {cassette.name}; {cassette.nearest(key)}. Record it: {_AGAIN}"
        turn = self._played.next(key)
        answers = [by_case[self._case]] if self._case in by_case else list(by_case.values())
        # Reading once more changes nothing, so the last answer stands.
        found = [t[min(turn, len(t) - 1)] for t in answers if is_read or turn < len(t)]
        if not found:
            times = pluralize(max(map(len, answers)), "time")
            return f"{call} is in {cassette.name} {times}, and this is one more"
        if any((c.result, c.error) != (found[0].result, found[0].error) for c in found[1:]):
            return (
                f"{call} is in {cassette.name} only for other cases, whose answers differ."
                f" Record it: {_AGAIN}"
            )
        return found[0]
