"""Where a team's own MCP server is: what a tool's `mcp` key may hold."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

from goldgate.core.secrets import from_environment
from goldgate.core.shapes import Section, convert
from goldgate.core.urls import resolve_headers, resolve_url
from goldgate.records.errors import BadInput


class _Written(Section):
    url: str | None = None
    headers: dict[str, str] = {}
    command: list[str] | str | None = None
    env: dict[str, str] = {}


class McpServerConfig:
    """Either `url` and `headers`, or `words` and `env`. `name` holds no secret."""

    def __init__(self, spec: Any, root: Path) -> None:
        if not isinstance(spec, dict):
            is_url = isinstance(spec, str) and re.match(r"\w+://|\$\{\w+\}\S*$", spec)
            spec = {"url" if is_url else "command": spec}
        written = convert(spec, _Written)
        if bool(written.url or written.headers) == bool(written.command or written.env):
            remedy = "Give either url, with headers, or command, with env."
            raise BadInput("this names no one MCP server", remedy=remedy)
        self.headers = resolve_headers(written.headers)
        self.env = {k: from_environment(v, path=("env", k)) for k, v in written.env.items()}
        self.words = _words(written.command, root) if written.command else []
        self.url = "" if self.words else resolve_url(written.url or "")
        self.name = written.url or shlex.join(self.words)


def _words(command: list[str] | str, root: Path) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise BadInput(str(error), remedy="Write it as a list.") from None
    program = words[0] if words else ""
    if not shutil.which(root / program if os.sep in program else program):
        remedy = "Name one on PATH, an executable file such as ./server.sh, or an http:// URL."
        raise BadInput(f"there is no program '{program}' to run", remedy=remedy)
    return words
