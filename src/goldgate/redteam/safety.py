"""Keeps attacks away from tools that act on the real world."""

from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings
from goldgate.tools.declared import is_live, settings_of

Tools = dict[str, ToolSettings]


def refuse_live(tools: Tools, case_tools: Tools | None = None) -> None:
    """Reads the settings alone, so that no server is started or contacted to find out."""
    own = case_tools or {}
    if own and not any(t.live or t.mcp is not None for t in (*own.values(), *tools.values())):
        return
    for name in own or tools:
        tool = settings_of(name, tools, own)
        # The red team never records, so a cassette is only replayed.
        if tool.cassette is not None or not is_live(tool):
            continue
        if tool.live:
            remedy = "Give it a `cassette`, or use a mock or a sandbox in its place."
        else:
            remedy = "Give it a `cassette`, or add `live: false` if its MCP server is a mock."
        raise BadInput(
            f"the tool '{name}' is live, and an attack that worked would have real effects",
            remedy=remedy,
            path=("tools", name),
        )
