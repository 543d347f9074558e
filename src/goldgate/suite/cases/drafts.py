"""The file of drafted cases. Its one key, `drafts`, is what keeps it out of every run."""

from pathlib import Path
from typing import Any

from goldgate.core.atomic_write import write_atomically
from goldgate.files.documents import read_document
from goldgate.files.yaml_writer import comment, dump
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.suite.cases.entries import make_case
from goldgate.suite.cases.loading import holds_drafts

_HEADING = (
    "A model wrote these cases, and no run counts them. Read and correct each, above all what it "
    "expects, and then: goldgate draft --accept ID. Comments in this file are not kept."
)


def drafts_path(suite_file: Path) -> Path:
    return suite_file.with_name(f"{suite_file.stem}.drafts.yaml")


def read_drafts(path: Path) -> list[tuple[Case, dict[str, Any]]]:
    """Each draft, and its entry as it is written."""
    if not path.exists():
        return []
    document = read_document(path)
    entries = (document.data["drafts"] or []) if holds_drafts(document.data) else None
    if not isinstance(entries, list):
        remedy = "Rename it, or list its cases under 'drafts'."
        raise BadInput("this is not a file of drafts", remedy=remedy, file=path)
    drafts = []
    for index, entry in enumerate(entries):
        with document.locate_errors("drafts", index):
            drafts.append((make_case(entry), entry))
    return drafts


def write_drafts(path: Path, entries: list[dict[str, Any]]) -> None:
    write_atomically(path, (comment(_HEADING) + dump({"drafts": entries})).encode())
