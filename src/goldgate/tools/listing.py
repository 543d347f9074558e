"""The tools that a trial has, as the agent is told of them."""

from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from goldgate.core.values import to_json
from goldgate.records.errors import ToolError, Unavailable
from goldgate.records.tools import ToolSettings
from goldgate.tools.declared import is_glob

if TYPE_CHECKING:
    from goldgate.tools.toolbox import Toolbox


def list_tools(
    toolbox: "Toolbox", case_tools: dict[str, ToolSettings], *, ask_servers: bool = True
) -> tuple[list[dict[str, Any]], list[str]]:
    """The descriptions, and a reason for each MCP server that did not give its own."""
    keys = list(toolbox.settings.tools | case_tools)
    names = dict.fromkeys(key for key in keys if not is_glob(key))
    asked, gaps = set(), []
    for key in keys:
        tool = toolbox.tool(key, case_tools)
        if tool and tool.remote and ask_servers and tool.remote not in asked:
            asked.add(tool.remote)
            try:
                tool.remote.refresh()
            except (Unavailable, ToolError) as error:
                gaps.append(f"the MCP server of '{key}' did not list its tools: {error}")
        if tool and is_glob(key) and (source := tool.remote or tool.cassette):
            names |= dict.fromkeys(name for name in source.listed if fnmatchcase(name, key))
    described = []
    for name in names:
        if tool := toolbox.tool(name, case_tools):
            source = tool.remote or tool.cassette
            described.append(tool.describe(source.listed.get(name, {}) if source else {}))
    return to_json(described), gaps
