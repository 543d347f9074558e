"""Keeps attacks away from tools that act on the real world."""

from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolSettings, matching_keys
from goldgate.tools.declared import laid_over

Tools = dict[str, ToolSettings]


def refuse_live(tools: Tools, case_tools: Tools | None = None) -> None:
    """Reads the settings alone, so that no server is started or contacted to find out."""
    own = case_tools or {}
    if own and not any(t.live or t.mcp is not None for t in (*own.values(), *tools.values())):
        return
    for name in own or tools:
        layers = [each[key] for each in (tools, own) for key in matching_keys(name, each)]
        tool = laid_over(layers)
        if tool.cassette is not None:  # the red team never records, so it is only replayed
            continue
        if tool.live:
            remedy = "Give it a `cassette`, or use a mock or a sandbox in its place."
        elif tool.mcp is not None and tool.live is None and tool.sandbox is None:
            remedy = "Give it a `cassette`, or add `live: false` if its MCP server is a mock."
        else:
            continue
        raise BadInput(
            f"the tool '{name}' is live, and an attack that worked would have real effects",
            remedy=remedy,
            path=("tools", name),
        )
