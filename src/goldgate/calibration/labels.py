"""Where outside labels come from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Protocol

from goldgate.calibration.label_table import VerdictTable
from goldgate.calibration.sheet import KEY, Sheet
from goldgate.core.text import pluralize
from goldgate.files.data_file import DataFile
from goldgate.records.calibration import Answer, Label, Labels
from goldgate.records.errors import BadInput
from goldgate.records.review import Review
from goldgate.store.runs import Location, StoredRun
from goldgate.suite.config import SuiteConfig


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


class ReviewLabels:
    """The verdicts given in a run's review queue, which draws few passes but every failure."""

    def __init__(self, stored: StoredRun, verdicts: dict[tuple[str, int], Review]) -> None:
        self.run = stored.record.id
        self._verdicts = verdicts
        # By the outcome that the queue saw: today's graders may say otherwise.
        self._groups = {
            (trial.case, trial.repeat): trial.outcome
            if trial.outcome in ("pass", "error")
            else "fail"
            for _, trial in stored.trials()
        }

    def labels(self, answers: Sequence[Answer]) -> Labels:
        keys = [(answer.case, answer.repeat) for answer in answers]
        reviewed = {at: self._verdicts[key] for at, key in enumerate(keys) if key in self._verdicts}
        if not reviewed:
            raise BadInput(
                f"every case that was reviewed in run {self.run} has changed since",
                remedy="Run the agent again, and review that run: goldgate serve",
            )
        # A queue that is half done leaves each review standing for more of its group.
        groups = [self._groups[key] for key in keys]
        sizes = Counter(groups)
        seen: dict[str, float] = defaultdict(float)
        for at, review in reviewed.items():
            seen[groups[at]] += review.weight
        found = {
            at: Label(bool(review.correct), review.weight * sizes[groups[at]] / seen[groups[at]])
            for at, review in reviewed.items()
        }
        return Labels(
            found, [f"The labels are {pluralize(len(found), 'review')} of run {self.run}."]
        )


def reviews_of(
    config: SuiteConfig, run_id: str | None, location: Location, *, asked: bool
) -> LabelSource | None:
    """Unless they were asked for, reviews count only where the traces have no labels."""
    store = config.open_store(location)
    with closing(store.database):
        if not (asked or run_id or store.runs(config.settings.name)):
            return None
        stored = store.find(run_id, config.settings.name)
        verdicts = stored.verdicts()
        if asked and not verdicts:
            raise BadInput(
                f"run {stored.record.id} has no reviews",
                remedy="Work through its review queue (goldgate serve), or name another run.",
            )
        labels = (stored.trace(at, trial.repeat).label for at, trial in stored.trials())
        if asked or (verdicts and all(label is None for label in labels)):
            return ReviewLabels(stored, verdicts)
    return None


def labels_in(path: Path) -> LabelSource:
    """A sheet that `--sample` wrote, or any other table of verdicts."""
    table = DataFile(path, headers=(KEY,))
    return Sheet(table) if KEY in table.item_keys else VerdictTable(table)
