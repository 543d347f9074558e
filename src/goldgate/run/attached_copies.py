"""Gives an agent the paths of its own copies of a case's files, which it may move or change."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from goldgate.agents.base import Call
from goldgate.files.attachments import (
    COPIES,
    AttachmentError,
    Reference,
    map_attached,
    read_attached,
)
from goldgate.records.trace import Incident, Trace

if TYPE_CHECKING:
    from goldgate.run.delivery import Ask


async def call_with_copies(
    perform: Callable[["Ask"], Awaitable[Trace | Incident]], ask: "Ask", root: Path
) -> Trace | Incident:
    """Perform one attempt, in whose calls each attached file is the path of a fresh copy."""
    paths: dict[str, str] = {}

    def copy(reference: Reference) -> str:
        if (key := str(reference)) not in paths:
            file = read_attached(reference, root)
            path = Path(folder, str(len(paths) + 1), file.name)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(file.content)
            except OSError as error:
                raise AttachmentError(f"cannot copy the attached {file.name}: {error}") from None
            paths[key] = str(path)
        return paths[key]

    async def ask_with_paths(call: Call) -> Trace | Incident:
        if call.scene:
            call.scene.attached = folder
        given = await asyncio.to_thread(map_attached, call.input, copy)
        return await ask(replace(call, input=given))

    parent = os.path.realpath(tempfile.gettempdir())
    with tempfile.TemporaryDirectory("", COPIES, parent, ignore_cleanup_errors=True) as folder:
        return await perform(ask_with_paths)
