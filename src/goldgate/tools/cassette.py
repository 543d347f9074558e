"""Cassettes: real tool calls kept in a file by case, and played back."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.atomic_write import write_atomically
from goldgate.core.masking import Masks
from goldgate.core.secrets import redact
from goldgate.core.text import pluralize, shorten
from goldgate.core.values import encode
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.tools import Scene, ToolboxSettings
from goldgate.records.trace import Action, Trace
from goldgate.tools.arguments import IDEMPOTENCY_KEY, canonical, dispatched_args
from goldgate.tools.listing import list_tools
from goldgate.tools.memory import Counts
from goldgate.tools.scrub import find_hidden_names, scrub
from goldgate.tools.toolbox import Toolbox

VERSION = 1
_AGAIN = "goldgate run --record"
_MOST_COMPARED = 500

Key = tuple[str, str]  # a tool and its arguments


class Recorded(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    tool: str
    args: dict[str, Any]
    result: Any = None
    error: str | None = None
    error_kind: str | None = None


class _Version(msgspec.Struct):
    goldgate_cassette: int


class _File(_Version, omit_defaults=True):
    tools: dict[str, dict[str, Any]] = {}  # as their MCP servers described them
    cases: dict[str, list[Recorded]] = {}


Take = dict[Key, list[Recorded]]  # one case's calls


def _key(tool: str, args: dict[str, Any]) -> Key:
    # An idempotency key is often random, and says nothing of the answer.
    return tool, canonical({name: v for name, v in args.items() if name != IDEMPOTENCY_KEY})


def _take(calls: list[Recorded]) -> Take:
    take: Take = {}
    for call in calls:
        take.setdefault(_key(call.tool, call.args), []).append(call)
    return take


def _take_name(case: str | None, fixture: str | None) -> str:
    return redact(f"{case or ''} @ {fixture}" if fixture else case or "")


def _read(path: Path) -> _File:
    try:
        data = path.read_bytes()
        version = msgspec.json.decode(data, type=_Version).goldgate_cassette
        if version == VERSION:
            return msgspec.json.decode(data, type=_File)
    except FileNotFoundError:
        return _File(VERSION)
    except OSError as error:
        cause = f"the cassette cannot be read: {error.strerror}"
        raise BadInput(cause, remedy="Check the path and its rights.", file=path) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        remedy = f"Restore it, or delete it and record it again: {_AGAIN}"
        raise BadInput(f"this is not a cassette: {error}", remedy=remedy, file=path) from None
    raise BadInput(
        f"the cassette has version {version}, and this goldgate reads {VERSION}",
        remedy="Upgrade goldgate.",
        file=path,
    )


class Cassette:
    def __init__(self, path: Path) -> None:
        file = _read(path)
        self.name = path.name
        self.listed: dict[str, dict[str, Any]] = {}
        self.takes: dict[Key, dict[str, list[Recorded]]] = {}  # each call, by case
        self.hidden: dict[str, set[str]] = defaultdict(set)  # each tool's names of secrets
        for case, calls in file.cases.items():
            masks = Masks([call.args for call in calls])
            for call in calls:
                call.args = scrub(call.args, masks)  # it may be from before a secret was known
                self.hidden[call.tool].update(find_hidden_names(call.args))
            for key, alike in _take(calls).items():
                self.takes.setdefault(key, {})[case] = alike
                self.listed[key[0]] = {}
        self.listed |= file.tools

    def nearest(self, key: Key) -> str:
        from difflib import get_close_matches

        recorded = [args[:300] for tool, args in self.takes if tool == key[0]]
        near = get_close_matches(key[1][:300], recorded[:_MOST_COMPARED], n=1, cutoff=0)
        return f"the nearest is {shorten(near[0], 200)}" if near else "it has no call of this tool"


class Playback:
    """One trial's place in the cassettes."""

    def __init__(self, scene: Scene) -> None:
        self._case = _take_name(scene.case, scene.fixture_name)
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
    ) -> Recorded | str:
        """The recorded call, or why there is none."""
        key = self._key(tool, args)
        call = f"the call {shorten(key[1], 200)}"
        by_case = cassette.takes.get(key)
        if not by_case:  # any value matches in a secret's place, even one that looks like none
            by_case = cassette.takes.get(self._key(tool, args, cassette.hidden.get(tool, ())))
        if not by_case:
            return f"{call} is not in {cassette.name}; {cassette.nearest(key)}. Record it: {_AGAIN}"
        turn = self._played.next(key)
        takes = [by_case[self._case]] if self._case in by_case else list(by_case.values())
        # Reading once more changes nothing, so the last answer stands.
        found = [t[min(turn, len(t) - 1)] for t in takes if is_read or turn < len(t)]
        if not found:
            times = pluralize(max(map(len, takes)), "time")
            return f"{call} is in {cassette.name} {times}, and this is one more"
        if any((c.result, c.error) != (found[0].result, found[0].error) for c in found[1:]):
            return (
                f"{call} is in {cassette.name} only for other cases, whose answers differ."
                f" Record it: {_AGAIN}"
            )
        return found[0]


class Recorder:
    """Fills the cassettes from a run's finished traces."""

    def __init__(self, settings: ToolboxSettings, root: Path) -> None:
        self._root = root
        self._toolbox = Toolbox(msgspec.structs.replace(settings, recording=True), root)
        self._takes: dict[Path, dict[str, Take]] = defaultdict(dict)
        self._whole: set[str] = set()  # the cases with a trial that ran to its end
        for tool in settings.tools.values():
            if tool.cassette:  # refuse a damaged file before any real call is made
                _read(self._path(tool.cassette))

    def _path(self, file: str) -> Path:
        return (self._root / file).resolve()

    def add(self, trace: Trace, case: Case) -> None:
        for part in trace.on_each_fixture():
            name = _take_name(case.id, part.fixture)
            if part.failure is None and part.error is None and not part.gaps:
                self._whole.add(name)
            for path, calls in self._calls(part.actions or [], case).items():
                take = self._takes[path].setdefault(name, {})
                for key, alike in _take(calls).items():  # of several repeats, the longest
                    if len(alike) > len(take.get(key, ())):
                        take[key] = alike

    def _calls(self, actions: list[Action], case: Case) -> dict[Path, list[Recorded]]:
        masks = Masks([[action.args, dispatched_args(action), action.result] for action in actions])
        calls: dict[Path, list[Recorded]] = defaultdict(list)
        for action in actions:
            answered = action.level and action.executed is not None
            tool = self._toolbox.tool(action.tool, case.tools or {}) if answered else None
            if not tool or not tool.settings.cassette or action.error_kind == "bad_result":
                continue
            settings, args = tool.settings, dispatched_args(action)
            fixed = settings.sequence or settings.returns is not None or tool.answer_for(args)
            if fixed or action.level == "replay":
                continue
            args = {name: value for name, value in args.items() if name != IDEMPOTENCY_KEY}
            call = Recorded(action.tool, scrub(args, masks), scrub(action.result, masks))
            if not action.executed:  # a lost reply is the suite's doing, and is not kept
                call.error, call.error_kind = scrub(action.error, masks), action.error_kind
            calls[self._path(tool.settings.cassette)].append(call)
        return calls

    def save(self) -> None:
        """A case that ran to its end replaces its old calls. Everything else is kept."""
        try:
            listed = self._listed()
            for path in sorted(self._takes.keys() | listed.keys()):
                file = _read(path)
                for name, take in self._takes[path].items():
                    if name not in self._whole:
                        take = _take(file.cases.get(name, [])) | take
                    file.cases[name] = [call for key in sorted(take) for call in take[key]]
                file.cases = dict(sorted(file.cases.items()))
                file.tools = dict(sorted((file.tools | listed.get(path, {})).items()))
                write_atomically(path, msgspec.json.format(encode(file), indent=2) + b"\n")
        finally:
            self._toolbox.close()

    def _listed(self) -> dict[Path, dict[str, dict[str, Any]]]:
        """Each cassette, with what MCP servers say of its tools, so that a replay needs none."""
        toolbox = self._toolbox
        files = {tool.cassette for tool in toolbox.settings.tools.values() if tool.cassette}
        listed: dict[Path, dict[str, dict[str, Any]]] = {self._path(file): {} for file in files}
        for described in list_tools(toolbox, {})[0] if files else ():
            tool = toolbox.tool(described["name"], {})
            if tool and tool.remote and tool.settings.cassette and tool.name in tool.remote.listed:
                own = tool.remote.listed[tool.name]
                text = encode({part: own.get(part) for part in ("description", "parameters")})
                kept = msgspec.json.decode(redact(text.decode()))
                listed[self._path(tool.settings.cassette)][tool.name] = kept
        return listed
