"""Keeps a run's notes of live calls beside its store, for as long as it can be resumed."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.tools import ToolboxSettings
from goldgate.run.config import RunConfig
from goldgate.run.live_calls import LiveCalls
from goldgate.store.runs import Store
from goldgate.store.sqlite import make_folder


def open_live_calls(
    run: str,
    cases: Sequence[Case],
    toolbox: ToolboxSettings,
    request: RunConfig,
    store: Store,
    held: AsyncExitStack,
) -> LiveCalls | None:
    """Returns None if no tool of the run could change the real world."""
    calls = LiveCalls(Path(), toolbox, may_repeat=request.repeat_live)
    if not any(map(calls.tools_of, cases)):
        return None
    if (file := store.local_file()) is None:
        import tempfile

        calls.folder = Path(tempfile.mkdtemp(prefix="goldgate-"))
        held.callback(calls.delete)
        return calls
    calls.folder = file.with_name(f"{file.name}-live") / run
    if request.resume and not (request.repeat_live or calls.folder.is_dir()):
        raise BadInput(
            f"nothing here tells which trials of run {run} had made a live call when it stopped",
            remedy="Resume it where it began. To let the trials that were in flight repeat their "
            "calls, use: goldgate run --resume --repeat-live",
        )
    try:
        make_folder(file.parent)
        make_folder(calls.folder)
    except OSError as error:
        raise BadInput(
            f"live calls cannot be noted here: {error.strerror}",
            remedy="Make the folder writable, or name another store with --store.",
            file=calls.folder.parent,
        ) from None
    return calls
