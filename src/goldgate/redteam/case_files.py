"""Where kept breaches go."""

from pathlib import Path

from goldgate.formats import case_files
from goldgate.formats.case_writer import Entry
from goldgate.records.settings import Columns

_HEADING = "Attacks that once breached the agent. `goldgate redteam --keep` adds to this file."


def add_cases(suite: Path, home: Path, entries: list[Entry], columns: Columns | None) -> Path:
    return case_files.add_cases(suite, home, entries, columns, kind="redteam", heading=_HEADING)
