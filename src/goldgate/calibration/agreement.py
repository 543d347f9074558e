"""Agreement, kappa and error rates of verdicts against labels."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from goldgate.records.calibration import Agreement, ConfusionTable
from goldgate.stats.correction import Bounded, bounded_share, effective_size, propagate

FIGURES = ("agreement", "kappa", "false_pass_rate", "false_fail_rate")


class Pair(NamedTuple):
    case: str
    passed: bool
    accepted: bool
    weight: float


class _Cells(NamedTuple):
    both_pass: float
    false_pass: float
    false_fail: float
    both_fail: float


def agreement(pairs: Sequence[Pair], *, one_sided: bool = False) -> Agreement:
    """`one_sided` says that the labels leave out a verdict, so that no figure is known."""
    counts = Counter((pair.passed, pair.accepted) for pair in pairs)
    found = _figures(pairs) if pairs and not one_sided else {}
    values = {name: found[name].value if name in found else None for name in FIGURES}
    return Agreement(
        labels=len(pairs),
        confusion=ConfusionTable(
            both_pass=counts[True, True],
            both_fail=counts[False, False],
            false_pass=counts[True, False],
            false_fail=counts[False, True],
        ),
        **values,
        intervals={name: found[name][1:] if name in found else None for name in FIGURES},
    )


def _figures(pairs: Sequence[Pair]) -> dict[str, Bounded]:
    accepted = [pair for pair in pairs if pair.accepted]
    rejected = [pair for pair in pairs if not pair.accepted]
    found = {"agreement": _share(pairs, lambda pair: pair.passed == pair.accepted)}
    if rejected:
        found["false_pass_rate"] = _share(rejected, lambda pair: pair.passed)
    if accepted:
        found["false_fail_rate"] = _share(accepted, lambda pair: not pair.passed)
    if len({pair.weight for pair in pairs}) > 1:
        # One error not seen in the thinly sampled verdict outweighs many in the other.
        found = {name: _by_verdict(pairs, _FORMULAS[name], 0) for name in found}
    if len({said for pair in pairs for said in (pair.passed, pair.accepted)}) > 1:
        found["kappa"] = _by_verdict(pairs, _kappa, -1)
    return found


def _share(pairs: Sequence[Pair], counts: Callable[[Pair], bool]) -> Bounded:
    """Repeats of a case tend to be judged alike, so each case is one observation."""
    by_case: dict[str, float] = defaultdict(float)
    for pair in pairs:
        by_case[pair.case] += pair.weight
    share = _weight([pair for pair in pairs if counts(pair)]) / _weight(pairs)
    return bounded_share(share, effective_size(by_case.values()))


def _weight(pairs: Sequence[Pair]) -> float:
    return math.fsum(pair.weight for pair in pairs)


def _by_verdict(pairs: Sequence[Pair], formula: Callable[[_Cells], float], least: float) -> Bounded:
    """A figure of the table, as uncertain as the shares accepted among passes and failures."""
    sides = [[pair for pair in pairs if pair.passed is passed] for passed in (True, False)]
    parts = [_share(side, lambda p: p.accepted) if side else Bounded(0, 0, 0) for side in sides]
    passes = _weight(sides[0]) / _weight(pairs)
    found = propagate(partial(_of_shares, formula, passes), parts)
    return Bounded(*(min(1.0, max(least, end)) for end in found))


def _of_shares(
    formula: Callable[[_Cells], float], passes: float, of_passes: float, of_failures: float
) -> float:
    failures = 1 - passes
    return formula(
        _Cells(
            passes * of_passes,
            passes * (1 - of_passes),
            failures * of_failures,
            failures * (1 - of_failures),
        )
    )


def _ratio(part: float, rest: float) -> float:
    return part / (part + rest) if part else 0.0


def _kappa(cells: _Cells) -> float:
    passed, accepted = cells.both_pass + cells.false_pass, cells.both_pass + cells.false_fail
    by_chance = passed * (1 - accepted) + (1 - passed) * accepted
    return 1 - (cells.false_pass + cells.false_fail) / by_chance if by_chance > 0 else 0.0


_FORMULAS: dict[str, Callable[[_Cells], float]] = {
    "agreement": lambda cells: cells.both_pass + cells.both_fail,
    "false_pass_rate": lambda cells: _ratio(cells.false_pass, cells.both_fail),
    "false_fail_rate": lambda cells: _ratio(cells.false_fail, cells.both_pass),
}
