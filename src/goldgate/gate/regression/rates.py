"""How the promised error rates are shared out among the gate's statistical checks."""

from typing import NamedTuple

from goldgate.records.settings import RegressionSettings

# The accuracy test rests on a normal approximation, which small counts strain, so it is set for
# less than is promised. The other shares are upper bounds, and are far from being used up.
_ACCURACY_ALONE = 0.8
_ACCURACY_AMONG_OTHERS = 0.68
_MISSES = 0.72
_CASES = 0.12
_AMOUNTS = 0.08
_SPREAD = 0.05
_EACH_EARLY_LOOK = 1 / 150


class Rates(NamedTuple):
    false_block: float  # of the accuracy test
    miss: float
    early_look: float
    cases: float  # of all the tests of single cases together
    amounts: float
    spread: float  # of the tests of scores over the whole suite


def share_out(settings: RegressionSettings, *, scores: bool = False) -> Rates:
    whole = settings.false_block_rate
    others = scores or settings.block_on_broken or bool(settings.max_rise)
    return Rates(
        false_block=whole * (_ACCURACY_AMONG_OTHERS if others else _ACCURACY_ALONE),
        miss=settings.miss_rate * _MISSES,
        early_look=whole * _EACH_EARLY_LOOK,
        cases=whole * _CASES,
        amounts=whole * _AMOUNTS,
        spread=whole * _SPREAD,
    )
