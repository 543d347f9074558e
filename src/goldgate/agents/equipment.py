"""What one process needs to give agents their tools. Nothing is imported until it is used."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from goldgate.records.tools import ToolboxSettings

if TYPE_CHECKING:
    from goldgate.tools.server import ToolServer
    from goldgate.tools.toolbox import Toolbox


class Equipment:
    def __init__(
        self, settings: ToolboxSettings, root: Path, on_stray: Callable[[str], None]
    ) -> None:
        self.settings, self.root, self.on_stray = settings, root, on_stray
        self._toolbox: Toolbox | None = None
        self._server: ToolServer | None = None
        self._lock = threading.Lock()

    @property
    def toolbox(self) -> "Toolbox":
        with self._lock:
            if self._toolbox is None:
                from goldgate.tools.toolbox import Toolbox

                self._toolbox = Toolbox(self.settings, self.root)
            return self._toolbox

    @property
    def server(self) -> "ToolServer":
        with self._lock:
            if self._server is None:
                from goldgate.tools.server import ToolServer

                self._server = ToolServer(self.on_stray)
            return self._server

    def close(self) -> None:
        for part in (self._server, self._toolbox):
            if part:
                part.close()
