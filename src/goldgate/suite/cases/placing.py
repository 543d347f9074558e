"""Puts new cases where the suite will read them."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from goldgate.files.documents import read_document
from goldgate.records.errors import BadInput
from goldgate.records.settings import Columns
from goldgate.suite.cases.case_file import CaseFile, Entry
from goldgate.suite.cases.loading import CaseSet, NoCases, load_cases


def add_cases(
    suite: Path,
    home: Path,
    entries: list[Entry],
    columns: Columns | None,
    *,
    kind: str,
    heading: str,
) -> Path:
    """Add cases to `home`, or else to a file beside it that the suite then lists. Return which."""
    if takes_cases(suite, home):
        with suppress(BadInput):  # such as a list that an alias shares
            CaseFile(home).add(entries)
            return home
    path = file_beside(suite, home, kind)
    add_to_file(path, entries, heading)
    ensure_listed(suite, path, entries[0]["id"], columns)
    return path


def takes_cases(suite: Path, home: Path) -> bool:
    """Return whether new cases go to `home`. Outside the suite's folder, others may share it."""
    file = CaseFile(home)
    return _is_ours(suite, home) and file.is_editable and not file.is_compressed


def file_beside(suite: Path, home: Path, kind: str) -> Path:
    """Return where cases of this kind go when `home` cannot take them."""
    beside = home if _is_ours(suite, home) else suite
    return beside.with_name(f"{beside.name.partition('.')[0]}.{kind}.yaml")


def add_to_file(path: Path, entries: list[Entry], heading: str) -> None:
    """Add the cases that the file does not hold yet. A new YAML file starts with the heading."""
    file = CaseFile(path)
    known = set() if file.is_blank() else ids_in(path)
    file.add([entry for entry in entries if entry["id"] not in known], heading=heading)


def ensure_listed(suite: Path, path: Path, case_id: str, columns: Columns | None) -> None:
    """Make the suite read the file that holds this case, unless a name or a glob covers it."""
    listed = cases_in(read_document(suite).data.get("cases"), suite.parent, columns)
    if all(case.id != case_id for case in listed.cases):
        CaseFile(suite).include(os.path.relpath(path, suite.parent))


def cases_in(listed: Any, root: Path, columns: Columns | None) -> CaseSet:
    """Load cases as `load_cases` does, but there may be none yet."""
    try:
        return load_cases(listed, root=root, columns=columns)
    except NoCases:
        if not listed or isinstance(listed, str):
            return CaseSet()
        raise


def ids_in(path: Path) -> set[str]:
    return {case.id for case in cases_in(path.name, path.parent, None).cases}


def _is_ours(suite: Path, home: Path) -> bool:
    return Path(os.path.abspath(home)).is_relative_to(os.path.abspath(suite.parent))
