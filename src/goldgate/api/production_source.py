"""Opens a suite for the commands that need no agent and no cases."""

import os
from pathlib import Path

from goldgate.api.source import DEFAULT_FILE, Source
from goldgate.store.runs import Store


def open_suite(suite_file: str | None, store: str | None) -> tuple[Source, Store]:
    """With no suite file named or at hand, the suite is "goldgate", in the current folder."""
    if suite_file is None and not os.path.exists(DEFAULT_FILE):
        source = Source({})
    else:
        source = Source.read(Path(suite_file or DEFAULT_FILE))
    return source, Store(store, source.root)
