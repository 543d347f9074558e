"""Records the real tool calls of a run in its cassettes, for `--record`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.atomic_write import write_atomically
from goldgate.core.masking import Masks
from goldgate.core.secrets import redact
from goldgate.core.values import encode
from goldgate.records.case import Case
from goldgate.records.tools import ToolboxSettings
from goldgate.records.trace import Action, Trace
from goldgate.tools.arguments import IDEMPOTENCY_KEY, dispatched_args
from goldgate.tools.cassette import (
    CallsByKey,
    RecordedCall,
    group_by_call,
    read_cassette,
    scrub,
    section_name,
)
from goldgate.tools.toolbox import Toolbox


class CassetteRecorder:
    """Fills the cassettes from a run's finished traces."""

    def __init__(self, settings: ToolboxSettings, root: Path) -> None:
        self._root = root
        self._toolbox = Toolbox(msgspec.structs.replace(settings, recording=True), root)
        self._recorded: dict[Path, dict[str, CallsByKey]] = defaultdict(dict)
        self._whole: set[str] = set()  # the cases with a trial that ran to its end
        for tool in settings.tools.values():
            if tool.cassette:  # refuse a damaged file before any real call is made
                read_cassette(self._path(tool.cassette))

    def _path(self, file: str) -> Path:
        return (self._root / file).resolve()

    def add(self, trace: Trace, case: Case) -> None:
        """Keep the trial's calls to tools that have a cassette."""
        for part in trace.on_each_fixture():
            name = section_name(case.id, part.fixture)
            if part.failure is None and part.error is None and not part.gaps:
                self._whole.add(name)
            for path, calls in self._calls(part.actions or [], case).items():
                grouped = self._recorded[path].setdefault(name, {})
                for key, alike in group_by_call(calls).items():  # of several repeats, the longest
                    if len(alike) > len(grouped.get(key, ())):
                        grouped[key] = alike

    def _calls(self, actions: list[Action], case: Case) -> dict[Path, list[RecordedCall]]:
        masks = Masks([[action.args, dispatched_args(action), action.result] for action in actions])
        calls: dict[Path, list[RecordedCall]] = defaultdict(list)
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
            call = RecordedCall(action.tool, scrub(args, masks), scrub(action.result, masks))
            if not action.executed:  # a lost reply is the suite's doing, and is not kept
                call.error, call.error_kind = scrub(action.error, masks), action.error_kind
            calls[self._path(tool.settings.cassette)].append(call)
        return calls

    def save(self) -> None:
        """Write the cassettes. A case that ran to its end replaces its old calls; the rest stay."""
        try:
            listed = self._listed()
            for path in sorted(self._recorded.keys() | listed.keys()):
                file = read_cassette(path)
                for name, grouped in self._recorded[path].items():
                    if name not in self._whole:
                        grouped = group_by_call(file.cases.get(name, [])) | grouped
                    file.cases[name] = [call for key in sorted(grouped) for call in grouped[key]]
                file.cases = dict(sorted(file.cases.items()))
                file.tools = dict(sorted((file.tools | listed.get(path, {})).items()))
                write_atomically(path, msgspec.json.format(encode(file), indent=2) + b"\n")
        finally:
            self._toolbox.close()

    def _listed(self) -> dict[Path, dict[str, dict[str, Any]]]:
        """Return what MCP servers say of each cassette's tools, so that a replay needs none."""
        toolbox = self._toolbox
        files = {tool.cassette for tool in toolbox.settings.tools.values() if tool.cassette}
        listed: dict[Path, dict[str, dict[str, Any]]] = {self._path(file): {} for file in files}
        for described in toolbox.describe({})[0] if files else ():
            tool = toolbox.tool(described["name"], {})
            if tool and tool.remote and tool.settings.cassette and tool.name in tool.remote.listed:
                own = tool.remote.listed[tool.name]
                text = encode({part: own.get(part) for part in ("description", "parameters")})
                kept = msgspec.json.decode(redact(text.decode()))
                listed[self._path(tool.settings.cassette)][tool.name] = kept
        return listed
