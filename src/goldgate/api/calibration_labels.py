"""Where outside labels come from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from goldgate.formats.importers.source import Source
from goldgate.formats.label_sheet import KEY, Sheet
from goldgate.formats.label_table import VerdictTable
from goldgate.records.calibration import Answer, Label, Labels


class LabelSource(Protocol):
    @property
    def run(self) -> str | None:
        """The stored run that the labels are about, if they know it."""

    def labels(self, answers: Sequence[Answer]) -> Labels:
        """Asked before any grading is paid for, so the answers have no ruling yet."""


class TraceLabels:
    """Each trace's own `label`."""

    run = None

    def labels(self, answers: Sequence[Answer]) -> Labels:
        said = enumerate(answer.recorded_label for answer in answers)
        return Labels({position: Label(label) for position, label in said if label is not None})


def labels_in(path: Path) -> LabelSource:
    """A sheet that `--sample` wrote, or any other table of verdicts."""
    table = Source(path, headers=(KEY,))
    return Sheet(table) if KEY in table.item_keys else VerdictTable(table)
