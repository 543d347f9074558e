"""A suite's tools, loaded once a process. Each call of the agent opens a gateway to them."""

import threading
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goldgate.core.values import canonical_json, to_json
from goldgate.records.errors import BadInput, ToolError, Unavailable
from goldgate.records.tools import (
    ApprovalSettings,
    ToolboxSettings,
    ToolSettings,
    matching_keys,
    risk_of,
)
from goldgate.tools import declared
from goldgate.tools.approvals import Approver
from goldgate.tools.jobs import JobRunner
from goldgate.tools.tool import Tool

if TYPE_CHECKING:
    from goldgate.tools.cassette import Cassette
    from goldgate.tools.functions import ToolFunction
    from goldgate.tools.remote import Remote

Tools = dict[str, ToolSettings]


class Toolbox:
    def __init__(self, settings: ToolboxSettings, root: Path) -> None:
        self.settings = settings
        self.jobs = JobRunner()
        self._root = root
        self._lock = threading.RLock()
        self._functions: dict[Any, ToolFunction] = {}
        self._remotes: dict[str, Remote] = {}
        self._cassettes: dict[str, Cassette] = {}
        self._tools: dict[str, Tool] = {}
        approval = settings.approval or ApprovalSettings()
        self._required = frozenset(approval.require)
        self._load(settings.tools, {})
        declared.check_required(settings)
        try:
            self.approver = Approver(approval.approver, root)
        except BadInput as error:
            raise error.under("approval", "approver") from error.__cause__

    def check(self, case_tools: Tools) -> None:
        """Raises BadInput for a case's own tools."""
        self._load(case_tools, case_tools)

    def _load(self, entries: Tools, case_tools: Tools) -> None:
        for key, entry in entries.items():
            try:
                declared.check_tool(entry, self.settings.sandbox_levels)
                if case_tools:
                    declared.check_not_lowered(key, case_tools, self.settings.tools)
                self.tool(key, case_tools)
            except BadInput as error:
                raise error.under("tools", key) from error.__cause__

    def tool(self, name: str, case_tools: Tools) -> Tool | None:
        """None if no key fits the name."""
        own = matching_keys(name, case_tools) if case_tools else []
        if not own and (known := self._tools.get(name)):
            return known
        tools = self.settings.tools
        in_suite = bool(matching_keys(name, tools))
        if not in_suite and not own:
            return None
        risk = risk_of(name, tools, case_tools)
        # A case that raises a class must not lift the approval that the suite's class needs.
        risks = {risk, risk_of(name, tools)} if in_suite else {risk}
        settings = declared.settings_of(name, tools, case_tools)
        tool = Tool(name, settings, risk, needs_approval=not self._required.isdisjoint(risks))
        tool.by_glob = name not in tools and name not in case_tools
        with self._lock:
            self.equip(tool)
        if not own:
            self._tools[name] = tool
        return tool

    def describe(
        self, case_tools: Tools, *, ask_servers: bool = True
    ) -> tuple[list[dict[str, Any]], list[str]]:
        """Return the tools as an agent is told of them, and why any MCP server listed none."""
        keys = list(self.settings.tools | case_tools)
        names = dict.fromkeys(key for key in keys if not declared.is_glob(key))
        asked, gaps = set(), []
        for key in keys:
            tool = self.tool(key, case_tools)
            if tool and tool.remote and ask_servers and tool.remote not in asked:
                asked.add(tool.remote)
                try:
                    tool.remote.refresh()
                except (Unavailable, ToolError) as error:
                    gaps.append(f"the MCP server of '{key}' did not list its tools: {error}")
            if tool and declared.is_glob(key) and (source := tool.remote or tool.cassette):
                names |= dict.fromkeys(name for name in source.listed if fnmatchcase(name, key))
        described = []
        for name in names:
            if tool := self.tool(name, case_tools):
                source = tool.remote or tool.cassette
                described.append(tool.describe(source.listed.get(name, {}) if source else {}))
        return to_json(described), gaps

    def close(self) -> None:
        self.jobs.close()
        for remote in list(self._remotes.values()):
            remote.upstream.close()

    def equip(self, tool: Tool) -> None:
        """Loads its function, cassette or MCP server."""
        settings, part = tool.settings, "python"
        try:
            if settings.python is not None:
                tool.function = self._function(settings.python)
            real = settings.python is not None or settings.mcp is not None
            if settings.cassette is not None and not (real and self.settings.recording):
                part = "cassette"
                tool.cassette = self._cassette(settings.cassette)
            elif settings.mcp is not None:
                part = "mcp"
                tool.remote = self._remote(settings.mcp)
        except BadInput as error:
            raise error.under(part) from error.__cause__

    def _function(self, target: Any) -> "ToolFunction":
        key = target if isinstance(target, str) else id(target)
        if key not in self._functions:
            from goldgate.tools.functions import ToolFunction

            self._functions[key] = ToolFunction(target, self._root)
        return self._functions[key]

    def _cassette(self, file: str) -> "Cassette":
        if file not in self._cassettes:
            from goldgate.tools.cassette import Cassette

            path = self._root / file
            if not path.exists() and not self.settings.recording:
                raise BadInput(
                    f"there is no cassette {file}", remedy="Record it: goldgate run --record"
                )
            self._cassettes[file] = Cassette(path)
        return self._cassettes[file]

    def _remote(self, spec: Any) -> "Remote":
        key = canonical_json(to_json(spec, lenient=True))
        if key not in self._remotes:
            from goldgate.tools.remote import Remote

            self._remotes[key] = Remote(spec, self._root)
        return self._remotes[key]
