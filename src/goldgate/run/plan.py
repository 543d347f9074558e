"""Which trial runs next."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from goldgate.records.trial import Slot, Trial


class Plan(Protocol):
    def next(self) -> Slot | None:
        """None when nothing is wanted now. The run ends if no trial is in flight either."""

    def observe(self, position: int, trial: Trial) -> None:
        """Called once a trial is stored; on resuming, first with those that already are."""


def in_rounds(repeats: Sequence[int], first: int = 0) -> Iterator[Slot]:
    """Every case's first trial, then every second one, so an unfinished run is still even."""
    for repeat in range(first, max(repeats, default=0)):
        for position, wanted in enumerate(repeats):
            if repeat < wanted:
                yield position, repeat, False


class FixedPlan:
    def __init__(self, slots: Iterable[Slot]) -> None:
        self._slots = iter(slots)
        self._done_before: set[tuple[int, int]] = set()
        self._begun = False

    def next(self) -> Slot | None:
        self._begun = True
        for slot in self._slots:
            if not self._done_before or slot[:2] not in self._done_before:
                return slot
        return None

    def observe(self, position: int, trial: Trial) -> None:
        if not self._begun:
            self._done_before.add((position, trial.repeat))


class GrowingPlan(FixedPlan):
    """Whole rounds, for as long as `extend` asks for more repeats than have been run."""

    def __init__(self, cases: int, repeats: int, extend: Callable[[Sequence[Trial]], int]) -> None:
        super().__init__(in_rounds([repeats] * cases))
        self._cases, self._repeats, self._extend = cases, repeats, extend
        self._trials: list[Trial] = []
        self._settled = False

    def next(self) -> Slot | None:
        while (slot := super().next()) is None and not self._settled:
            done = [trial for trial in self._trials if trial.repeat < self._repeats]
            if len(done) < self._cases * self._repeats:
                break
            wanted = self._extend(done)
            self._settled = wanted <= self._repeats
            self._slots = in_rounds([wanted] * self._cases, first=self._repeats)
            self._repeats = wanted
        return slot

    def observe(self, position: int, trial: Trial) -> None:
        super().observe(position, trial)
        self._trials.append(trial)
