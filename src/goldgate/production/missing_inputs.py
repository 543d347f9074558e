"""Finds the inputs of traces that came without one."""

from pathlib import Path
from typing import Any

from goldgate.files.documents import read_document
from goldgate.files.json_lines import LINES_EXTENSIONS, read_json_lines
from goldgate.files.text import extension
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import Columns
from goldgate.suite.cases.case_file import CaseFile
from goldgate.suite.cases.loading import load_cases

_IDS = ("incident_id", "id")
# What became known afterwards, which the agent must not be given.
_HINDSIGHT = (
    *("expected", "output", "answer", "label", "root_cause", "resolution", "fix", "remediation"),
    *("agent_prediction", "human_review", "ground_truth", "postmortem", "consent", "tags"),
)


def read_inputs(path: Path, columns: Columns | None) -> dict[str, Case]:
    """By id, from a file of cases, or of incidents that each have an id."""
    try:
        cases = load_cases(str(path), root=Path.cwd(), columns=columns).cases
    except BadInput:
        if not (path.is_file() and CaseFile(path).is_editable and (cases := _incidents(path))):
            raise
    return {case.id: case for case in cases}


def _incidents(path: Path) -> list[Case]:
    if extension(path) in LINES_EXTENSIONS:
        entries: Any = [row.data for row in read_json_lines(path)]
    else:
        entries = read_document(path).data
    if isinstance(entries, dict):
        entries = entries.get("incidents")
    cases = []
    for entry in entries if isinstance(entries, list) else ():
        key = next((key for key in _IDS if isinstance(entry, dict) and key in entry), None)
        if key is None:
            return []
        rest = {
            name: value
            for name, value in entry.items()
            if name not in (key, *_HINDSIGHT) and not name.startswith(("expected_", "actual_"))
        }
        cause = {"root_cause": entry["root_cause"]} if "root_cause" in entry else None
        given = entry.get("input", rest or None)
        cases.append(Case(str(entry[key]), given, entry.get("expected", cause)))
    return cases
