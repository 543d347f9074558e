"""Which trial runs next."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from goldgate.records.trial import Trial

Slot = tuple[int, int]  # a case's position, and the repeat


class Plan(Protocol):
    def next(self) -> Slot | None:
        """None when nothing is wanted now. The run ends if no trial is in flight either."""

    def observe(self, position: int, trial: Trial) -> None:
        """Called once a trial is stored."""


class FixedPlan:
    """Every case's first trial, then every second one, so an unfinished run is still even."""

    def __init__(self, repeats: Sequence[int], done: Iterable[Slot] = ()) -> None:
        self._slots = self._remaining(repeats, set(done))

    @staticmethod
    def _remaining(repeats: Sequence[int], done: set[Slot]) -> Iterator[Slot]:
        for repeat in range(max(repeats, default=0)):
            for position, wanted in enumerate(repeats):
                if repeat < wanted and (position, repeat) not in done:
                    yield position, repeat

    def next(self) -> Slot | None:
        return next(self._slots, None)

    def observe(self, position: int, trial: Trial) -> None:
        pass
