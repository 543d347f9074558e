"""Compares a renewal's trials with the reference, which is the old baseline's counts."""

from collections.abc import Sequence

from goldgate.gate.regression.design import Counts, Design
from goldgate.metrics.catalog import percent
from goldgate.stats.distributions import z_score
from goldgate.stats.sequential import signed_root

_CONFIRMED = z_score(0.01)
_RULED_OUT = z_score(0.05)
# In margins. A smaller gain is not worth measuring afresh, and adds up with later ones.
SMALLEST_GAIN = 0.5
_ROUNDING = 1e-9


class Comparison:
    """The accuracy of the same cases, in the reference and now."""

    def __init__(self, before: Sequence[Counts], now: Sequence[Counts], margin: float) -> None:
        old, new = Design(before, margin), Design(now, margin)
        self.before, self.now, self._margin = old.accuracy, new.accuracy, margin
        self.difference = self.now - self.before
        self._groups = [(1.0, *new.baseline[1:]), old.baseline]

    def __str__(self) -> str:
        return f"accuracy went from {percent(self.before)} to {percent(self.now)}"

    @property
    def lower(self) -> bool:
        """Whether accuracy is lower than chance explains."""
        return signed_root(self._groups, 0.0) <= -_CONFIRMED

    @property
    def fell(self) -> bool:
        """Whether it is also lower by the margin."""
        return self.difference <= _ROUNDING - self._margin and self.lower

    @property
    def plainly_fell(self) -> bool:
        """Whether it is so far below the margin that more trials would not matter."""
        return signed_root(self._groups, -self._margin) <= -_CONFIRMED

    @property
    def gained(self) -> bool:
        large = self.difference >= SMALLEST_GAIN * self._margin - _ROUNDING
        return large and signed_root(self._groups, 0.0) >= _CONFIRMED

    @property
    def within_margin(self) -> bool:
        """Whether both a drop and a gain of the margin are ruled out."""
        above, below = (signed_root(self._groups, side * self._margin) for side in (-1, 1))
        return above >= _RULED_OUT and below <= -_RULED_OUT
