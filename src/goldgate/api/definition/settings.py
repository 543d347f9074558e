"""How a suite's own keys differ from those at a git ref."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from goldgate.api.definition.graders import grader_changes
from goldgate.api.definition.values import Difference, change, differences, differs, plain
from goldgate.api.source import recording_of
from goldgate.gate.changes import gate_loosenings
from goldgate.records.redteam import RedteamSettings
from goldgate.records.settings import GateSettings, Settings
from goldgate.records.verify import Change

# What `cases`, `columns` and `fixtures` do to the test shows in the cases.
_HARMLESS = {
    *("name", "cases", "columns", "concurrency", "isolate", "coverage", "causes", "monitor"),
    "budget",
}
_PROMPTS = {"description", "parameters"}  # of a tool: they are part of the agent


def setting_changes(old: Settings, new: Settings, refused: dict[str, Any]) -> Iterator[Change]:
    """`refused` are the earlier keys that are not valid."""
    for key, value in refused.items():
        now = plain(getattr(new, key)) if key in new.__struct_fields__ else UNSET
        for difference in differences(value, UNSET if now is None else now, (key,)):
            yield change("threshold" if key == "gate" else "setting", difference)
    old = replace(old, **{k: getattr(new, k) for k in refused if k in new.__struct_fields__})
    yield from grader_changes(old.graders, new.graders)
    yield from _gate_changes(old.gate or GateSettings(), new.gate or GateSettings())
    yield from _agent_changes(_spelt_out(old.agent), _spelt_out(new.agent))
    for difference in differences(_rest(old), _rest(new)):
        yield change("setting", difference, blocking=not _is_no_easier(difference))


def _rest(settings: Settings) -> Settings:
    entries = settings.cases if isinstance(settings.cases, list) else [settings.cases]
    return replace(
        settings,
        agent=None,
        graders=[],
        gate=None,
        fixtures={},
        name="",
        cases=sorted(entry for entry in entries if isinstance(entry, str)) or None,
        repeats=settings.repeats or (None if recording_of(settings.agent) else 1),
        redteam=settings.redteam or RedteamSettings(),
    )


def _is_no_easier(difference: Difference) -> bool:
    path, before, after = difference
    match path:
        case ("timeout" | "retries",):
            return bool(after < before)
        case ("repeats",):  # unset takes all of a recording
            return bool((after or math.inf) > (before or math.inf))
        case ("read_only",):
            return bool(after)
        case ("redteam", "inject" | "goals" | "families" | "corpora" as key):
            if key == "families" and UNSET in (before, after):  # unset is all of ours
                return False
            return all(item in after for item in before)
        case ("tools", _, key, *_):
            return key in _PROMPTS
    return path[0] in _HARMLESS


def _gate_changes(old: GateSettings, new: GateSettings) -> Iterator[Change]:
    if new == GateSettings() != old:
        yield change("threshold", (("gate",), old, UNSET))
        return
    loosened = dict(gate_loosenings(old, new, flawless=True))
    note = loosened.get(("gate",), "")
    for difference in differences(old, new, ("gate",)):
        path, before, _ = difference
        blocking = any(
            path[: len(key)] == key or (key[: len(path)] == path and before is not UNSET)
            for key in (*loosened, ("gate", "regression", "baseline"))
        )
        yield change("threshold", difference, blocking=blocking, note=note)


def _spelt_out(agent: Any) -> dict[str, Any]:
    if isinstance(agent, str):
        return {"http" if agent.startswith(("http://", "https://")) else "python": agent}
    spelt = dict(agent) if isinstance(agent, dict) else {}
    spelt.pop("headers", None)  # they may hold a key
    return spelt


def _agent_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
    """Another model or prompt is the work itself. Another program is not what was tested."""
    if "model" in old and "model" in new:
        for difference in differences(old, new, ("agent",)):
            yield change("agent", difference, blocking=difference[0][1] == "base_url")
    elif differs(old, new):
        before, after = (agent.get("python", agent) for agent in (old, new))
        yield change("agent", (("agent",), before or UNSET, after))
