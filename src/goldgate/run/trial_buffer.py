"""Keeps a run's finished trials for its verdict, in little memory."""

from array import array
from collections.abc import Hashable
from typing import Any

from goldgate.records.trial import Grade, Trial

_SHARE_FROM = 20_000  # trials; a smaller run has no need to spend time on it
_MOST_SHARED = 20_000


class TrialBuffer:
    """In a long run, equal grades, labels and times are one object."""

    def __init__(self) -> None:
        self._trials: list[Trial] = []
        self._positions = array("I")
        self._shared: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return len(self._trials)

    def add(self, position: int, trial: Trial) -> None:
        self._trials.append(trial)
        self._positions.append(position)
        if len(self._trials) > _SHARE_FROM:
            self._share_parts(trial)

    def in_order(self) -> list[Trial]:
        """By case, then by repeat."""
        trials = self._trials[:]
        positions = iter(self._positions)  # a sort takes each key once, first to last
        rounds = 1 + max((trial.repeat for trial in trials), default=0)
        trials.sort(key=lambda trial: next(positions) * rounds + trial.repeat)
        return trials

    def _share_parts(self, trial: Trial) -> None:
        if len(self._shared) > _MOST_SHARED:
            self._shared.clear()
        one = self._shared.setdefault
        trial.seconds = one(trial.seconds, trial.seconds)
        trial.expected = one(trial.expected, trial.expected)
        trial.answered = one(trial.answered, trial.answered)
        key = [
            (g.grader, g.status, g.score, g.reason, g.code) for g in trial.grades if _is_plain(g)
        ]
        if len(key) == len(trial.grades):
            trial.grades = one(tuple(key), trial.grades)


def _is_plain(grade: Grade) -> bool:
    return grade.scores is None and grade.usage is None
