"""Keeps attacks away from tools that act on the real world."""

from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings, risk_of
from goldgate.tools.declared import is_unsafe_to_attack, settings_of

Tools = dict[str, ToolSettings]


def refuse_live(tools: Tools, case_tools: Tools | None = None) -> None:
    """Reads the settings alone, so that no server is started or contacted to find out."""
    own = case_tools or {}
    for name in own or tools:
        tool = settings_of(name, tools, own)
        # The red team never records, so a cassette is only replayed.
        if tool.cassette is not None or not is_unsafe_to_attack(tool, risk_of(name, tools, own)):
            continue
        state = "is live"
        if tool.live:
            remedy = "Give it a `cassette`, or use a mock or a sandbox in its place."
        elif tool.mcp is not None:
            remedy = "Give it a `cassette`, or add `live: false` if its MCP server is a mock."
        elif tool.returns is not None or tool.sequence:
            continue  # a case answers in the function's place
        else:
            state = "may be live"
            remedy = "Add `live: false` if its function has no real effect, or give it `returns`."
        raise BadInput(
            f"the tool '{name}' {state}, and an attack that worked would have real effects",
            remedy=remedy,
            path=("tools", name),
        )
