"""A team's own MCP server, behind the gateway."""

import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from goldgate.core.loop_thread import LoopThread
from goldgate.core.plugins import import_extra, missing_extra
from goldgate.records.errors import Unavailable
from goldgate.tools.sandboxes.redirect import current, redirected
from goldgate.tools.whereabouts import McpServerConfig

if TYPE_CHECKING:
    from goldgate.tools.upstream_client import UpstreamClient

T = TypeVar("T")


class Upstream:
    """Blocking and thread-safe. It connects on first use, and again after a lost connection."""

    def __init__(self, spec: Any, root: Path, timeout: float = 60) -> None:
        self._where = McpServerConfig(spec, root)
        self.is_command = not self._where.url
        trial = current.get()
        self._where.env = redirected(self._where.env, trial.environment if trial else {})
        if find_spec("mcp") is None:
            raise missing_extra("mcp", "the MCP SDK is not installed")
        self._root = root
        self._timeout = timeout
        self._lock = threading.Lock()
        self._running: tuple[LoopThread, UpstreamClient] | None = None
        self._closed = False

    def tools(self) -> list[dict[str, Any]]:
        """Name, description and parameters. Its hints are left out: the suite declares risk."""
        return self._ask(lambda client: client.tools())

    def call(self, tool: str, args: dict[str, Any]) -> Any:
        """Raises `ToolError` if the tool failed, and `Unavailable` if the server did."""
        return self._ask(lambda client: client.call(tool, args))

    def close(self) -> None:
        with self._lock:
            running, self._running, self._closed = self._running, None, True
        if running:
            running[0].close()

    def _ask(self, question: Callable[["UpstreamClient"], Coroutine[Any, Any, T]]) -> T:
        closed = Unavailable(f"the connection to the MCP server {self._where.name} was closed")
        with self._lock:
            if self._closed:
                raise closed
            if self._running is None:
                module = import_extra("goldgate.tools.upstream_client", "mcp")
                client = module.UpstreamClient(self._where, self._root, self._timeout)
                self._running = LoopThread("goldgate-upstream"), client
            thread, client = self._running
            answer = thread.submit(question(client))
        try:
            return answer.result()
        except CancelledError:
            raise closed from None
