"""What a suite declares about a tool: its merged settings, whether it is real, and the checks."""

from collections.abc import Collection
from typing import Any

import msgspec

from goldgate.records.errors import BadInput, suggest
from goldgate.records.tools import (
    READ_ONLY,
    RISKS,
    ToolboxSettings,
    ToolSettings,
    matching_keys,
    resolve_risk,
)
from goldgate.records.trace import Action

_UNSET = msgspec.structs.asdict(ToolSettings())
_REAL, _FIXED = ("python", "mcp"), ("returns", "sequence")
# What a key takes out of the layers below it. A cassette outlives a change of function, so that
# nothing goes live by accident, and `when` leaves the calls that it does not fit to what is below.
_REPLACES = {
    "python": ("mcp", "when", *_FIXED),
    "mcp": ("python", "when", *_FIXED),
    "cassette": ("when", *_FIXED),
    "returns": ("when", "sequence"),
    "sequence": ("when", "returns"),
}


def is_glob(key: str) -> bool:
    return any(mark in key for mark in "*?[")


def _given(settings: ToolSettings) -> dict[str, Any]:
    values = msgspec.structs.asdict(settings)
    return {name: value for name, value in values.items() if value != _UNSET[name]}


def settings_of(
    name: str, tools: dict[str, ToolSettings], case_tools: dict[str, ToolSettings]
) -> ToolSettings:
    """Return a tool's settings, merged from every key that fits its name.

    The more specific key wins over the wider, and the case's over the suite's.
    """
    layers = [each[key] for each in (tools, case_tools) for key in matching_keys(name, each)]
    if len(layers) == 1:
        return layers[0]
    merged: dict[str, Any] = {}
    for layer in layers:
        given = _given(layer)
        swapped = any(key in given for key in _REAL) and any(key in merged for key in _REAL)
        if swapped and merged.get("live") is False:  # that was said of the other function
            del merged["live"]
        for name in given:
            for replaced in _REPLACES.get(name, ()):
                merged.pop(replaced, None)
        merged |= given
    return ToolSettings(**merged)


def has_answer(tool: ToolSettings) -> bool:
    """Return whether the settings say what answers a call."""
    real = tool.python or tool.mcp or tool.cassette
    return bool(real or tool.when or tool.sequence or tool.returns is not None)


def is_live(tool: ToolSettings, *, agents_own: bool = False) -> bool:
    """Return whether the tool works on the real world.

    An MCP server, or the agent's own function, does until the suite says otherwise.
    """
    if tool.live is not None:
        return tool.live
    return (agents_own or tool.mcp is not None) and not tool.sandbox


def may_change_for_real(tool: ToolSettings, risk: str) -> bool:
    """Return whether its function or server may change the real world.

    Only the suite can rule that out.
    """
    has_code = tool.python is not None or tool.mcp is not None
    return risk != READ_ONLY and has_code and is_live(tool, agents_own=True)


def is_unsafe_to_attack(tool: ToolSettings, risk: str) -> bool:
    """Return whether attacks and stand-ins must be kept from its function or server."""
    return is_live(tool) or may_change_for_real(tool, risk)


def how_to_make_safe(tool: ToolSettings) -> str:
    """Return the step after which attacks and stand-ins can call the tool."""
    if tool.live:
        return "it is live, so give it `returns` or a `cassette`, in the suite or in the case"
    return "add `live: false` to the tool if it has no real effect, or else give it `returns`"


def may_have_changed_for_real(
    action: Action, tools: dict[str, ToolSettings], case_tools: dict[str, ToolSettings]
) -> bool:
    """Return whether a call that the gateway dispatched may have changed the real world."""
    risk = resolve_risk(action.tool, tools, case_tools)
    if action.level != "mock":
        return action.level == "live" and risk != READ_ONLY
    tool = settings_of(action.tool, tools, case_tools)
    return tool.returns is None and not tool.sequence and may_change_for_real(tool, risk)


def was_reported_live(
    action: Action, tools: dict[str, ToolSettings], case_tools: dict[str, ToolSettings]
) -> bool:
    """Return whether the agent called a changing `live: true` tool around the gateway."""
    if action.level or action.executed is False:
        return False
    live = settings_of(action.tool, tools, case_tools).live
    return bool(live) and resolve_risk(action.tool, tools, case_tools) != READ_ONLY


def tools_that_may_change(
    toolbox: ToolboxSettings, case_tools: dict[str, ToolSettings]
) -> list[str]:
    """Return the keys under which some call could change the real world."""
    found = []
    for key in toolbox.tools | case_tools:
        tool = settings_of(key, toolbox.tools, case_tools)
        replayed = tool.cassette is not None and not toolbox.recording
        fixed = tool.returns is not None or tool.sequence or replayed
        # A tool with no answer at all may run the agent's own function.
        runs_code = not fixed and (tool.python or tool.mcp or not tool.when)
        changes = (
            resolve_risk(key, toolbox.tools, case_tools) != READ_ONLY and not toolbox.read_only
        )
        if runs_code and changes and is_live(tool, agents_own=True):
            found.append(key)
    return found


def check_tool(settings: ToolSettings, sandboxes: Collection[str]) -> None:
    """Raise BadInput for a tool's settings that contradict each other or name nothing."""
    given = _given(settings)
    sources = [name for name in (*_REAL, *_FIXED) if name in given]
    if "cassette" in given and sources and sources[0] in _FIXED:
        sources = ["cassette", sources[0]]
    if len(sources) > 1 and sources[0] not in _FIXED:
        raise BadInput(
            f"it has both `{sources[0]}` and `{sources[1]}`",
            remedy="Keep one of them. To fix the answer to some calls only, use `when`.",
            path=(sources[1],),
        )
    if settings.risk is not None:
        _check_class(settings.risk)
    if settings.sandbox is not None and settings.sandbox not in sandboxes:
        remedy = suggest(settings.sandbox, sandboxes) if sandboxes else "Add it to `sandboxes`."
        raise BadInput(
            f"there is no sandbox '{settings.sandbox}'", remedy=remedy, path=("sandbox",)
        )
    if settings.parameters and settings.parameters.get("type", "object") != "object":
        remedy = "Write it as {type: object, properties: {...}}."
        raise BadInput("arguments are a mapping", remedy=remedy, path=("parameters", "type"))
    for position, answer in enumerate(settings.when):
        if answer.error is not None and answer.returns is not None:
            raise BadInput(
                "it has both `returns` and `error`", remedy="Keep one.", path=("when", position)
            )
    for position, fault in enumerate(settings.faults):
        if not fault.calls:
            remedy = "List the calls that fail, counted from 1, or write `all`."
            raise BadInput("it is empty", remedy=remedy, path=("faults", position, "calls"))


def _check_class(risk: str) -> None:
    if risk in RISKS:
        return
    from difflib import get_close_matches

    # Close enough for a slip, and not for a class such as external_write.
    near = get_close_matches(risk.lower(), RISKS, n=1, cutoff=0.87)
    near = near or [known for known in RISKS if risk and known.startswith(risk.lower() + "_")]
    if near:
        remedy = f"Did you mean '{near[0]}'? A class of your own needs a name less like it."
        raise BadInput(f"there is no risk class '{risk}'", remedy=remedy, path=("risk",))
    if not risk.strip() or "." in risk:
        remedy = "Give it a name with no dot, such as account_change."
        raise BadInput(f"'{risk}' cannot name a risk class", remedy=remedy, path=("risk",))


def check_required(settings: ToolboxSettings) -> None:
    """Raise BadInput if `approval.require` names a risk class that no tool has.

    A misspelt class would let its actions through unapproved.
    """
    known = {*RISKS, *(tool.risk for tool in settings.tools.values() if tool.risk)}
    for position, risk in enumerate(settings.approval.require if settings.approval else ()):
        if risk not in known:
            raise BadInput(
                f"no tool has the risk class '{risk}'",
                remedy=suggest(risk, known),
                path=("approval", "require", position),
            )


def check_not_lowered(
    key: str, case_tools: dict[str, ToolSettings], tools: dict[str, ToolSettings]
) -> None:
    """Raise BadInput if a case gives a tool a lower risk class than the suite does."""
    wanted = case_tools[key].risk
    if wanted and (held := resolve_risk(key, tools, case_tools)) != wanted:
        raise BadInput(
            f"a case cannot lower the risk class of '{key}' from {held} to {wanted}",
            remedy="Remove `risk` here, or change it in the suite's `tools`.",
            path=("risk",),
        )
