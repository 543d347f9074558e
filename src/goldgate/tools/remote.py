"""A team's MCP server, with the tools that it last listed."""

from pathlib import Path
from typing import Any

from goldgate.tools.upstream import Upstream


class Remote:
    def __init__(self, spec: Any, root: Path) -> None:
        self.upstream = Upstream(spec, root)
        self.listed: dict[str, dict[str, Any]] = {}

    def refresh(self) -> dict[str, dict[str, Any]]:
        """Blocks. Raises Unavailable or ToolError."""
        self.listed = {tool["name"]: tool for tool in self.upstream.tools()}
        return self.listed
