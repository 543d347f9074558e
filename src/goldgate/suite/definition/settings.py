"""Which changes to a suite's own keys may make its test easier."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, to_builtins
from msgspec.structs import replace

from goldgate.agents.choose import is_recording
from goldgate.core.values import fingerprint, to_json
from goldgate.gate.changes import gate_loosenings
from goldgate.records.errors import spell_path
from goldgate.records.redteam import RedteamSettings
from goldgate.records.settings import GateSettings, Settings
from goldgate.records.traits import Trait, keys_without
from goldgate.suite.config import by_name
from goldgate.suite.definition.graders import grader_changes
from goldgate.suite.definition.values import (
    UNORDERED,
    Change,
    Difference,
    change,
    differences,
    differs,
    plain,
)

_HARMLESS = keys_without(Settings, Trait.TEST)
_ORDERED = ("timeout", "retries", "repeats", "read_only")  # one way is stricter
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


def recorded_settings(settings: Settings, *, recording: bool) -> dict[str, Any]:
    """For a baseline, which may hold no answer or secret. Its gate and graders are apart."""
    rest = _rest(replace(settings, agent=None))
    keys = to_json(to_builtins(rest, enc_hook=by_name), lenient=True)
    keys |= {key: getattr(rest, key) for key in _ORDERED}
    kept = {key: _hashed(value, key, 2) for key, value in keys.items() if key not in _HARMLESS}
    return kept | {"recording": recording}


def recorded_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    """In words, those that may make the test easier."""
    for difference in differences(old, new):
        path, before, after = difference
        if path == ("recording",):
            yield from ["the agent was swapped for a recording"] if after is True else []
        elif not _is_no_easier(difference):
            values = f" from {before:g} to {after:g}" if _are_numbers(before, after) else ""
            yield f"{spell_path(path)} {change('setting', difference).how}{values}"


def _hashed(value: Any, key: str, depth: int) -> Any:
    if isinstance(value, dict) and depth:
        return {name: _hashed(item, name, depth - 1) for name, item in value.items()}
    if isinstance(value, list) and key in UNORDERED:
        return sorted(map(fingerprint, value))
    return value if key in _ORDERED else fingerprint(value)


def _are_numbers(*values: Any) -> bool:
    return all(type(value) in (int, float) for value in values)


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
        repeats=settings.repeats or (None if is_recording(settings.agent) else 1),
        redteam=settings.redteam or RedteamSettings(),
    )


def _is_no_easier(difference: Difference) -> bool:
    path, before, after = difference
    match path:
        case ("timeout" | "retries",):
            return _are_numbers(before, after) and after < before
        case ("repeats",):  # unset takes all of a recording
            counts = before or math.inf, after or math.inf
            return _are_numbers(*counts) and counts[1] >= counts[0]
        case ("read_only",):
            return bool(after)
        case ("redteam", "inject" | "goals" | "families" | "corpora" as key):
            if key == "families" and UNSET in (before, after):  # unset is all of ours
                return False
            return all(item in (after or ()) for item in before or ())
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
