"""A team's MCP server, with the tools that it last listed."""

from pathlib import Path
from typing import Any

from goldgate.tools.sandboxes.redirect import current
from goldgate.tools.upstream import Upstream


class Remote:
    def __init__(self, spec: Any, root: Path) -> None:
        self._spec, self._root = spec, root
        self.upstream = Upstream(spec, root)
        self.listed: dict[str, dict[str, Any]] = {}

    def call(self, tool: str, args: dict[str, Any]) -> Any:
        """Calls the server. A command is started anew for a trial that has sandboxes."""
        upstream = self.upstream
        if (trial := current.get()) and upstream.is_command:
            upstream = trial.servers.setdefault(self, Upstream(self._spec, self._root))
        return upstream.call(tool, args)

    def refresh(self) -> dict[str, dict[str, Any]]:
        """Blocks. Raises Unavailable or ToolError."""
        self.listed = {tool["name"]: tool for tool in self.upstream.tools()}
        return self.listed
