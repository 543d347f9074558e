"""An agent is a list of pass rates, one a case. These make suites, and change them."""

from collections.abc import Callable
from math import exp, log
from random import Random
from statistics import fmean

from scipy.stats import beta

Rates = list[float]
Change = Callable[[Rates, float, Random], Rates]  # takes the margin


def quantiles(a: float, b: float, cases: int) -> Rates:
    return [float(rate) for rate in beta.ppf([(i + 0.5) / cases for i in range(cases)], a, b)]


SIXTY = [0.98] * 40 + quantiles(1.2, 1.5, 20)  # about 80% right, two thirds nearly always


def evenly(rates: Rates, drop: float, _: Random) -> Rates:
    scale = 1 - drop / fmean(rates)
    return [rate * scale for rate in rates]


def on_flaky_cases(rates: Rates, drop: float, _: Random) -> Rates:
    """Shifts every log-odds alike."""
    odds = [log(max(rate, 1e-9) / max(1 - rate, 1e-9)) for rate in rates]
    wanted, low, high = fmean(rates) - drop, -40.0, 40.0
    for _step in range(30):
        shift = (low + high) / 2
        shifted = [1 / (1 + exp(shift - own)) for own in odds]
        low, high = (shift, high) if fmean(shifted) > wanted else (low, shift)
    return shifted


def breaking(rates: Rates, drop: float, random: Random) -> Rates:
    rates, left = rates[:], drop * len(rates)
    for case in random.sample(range(len(rates)), len(rates)):
        taken = min(left, rates[case])
        rates[case] -= taken
        left -= taken
    return rates


def fixing(rates: Rates, gain: float, random: Random) -> Rates:
    return [1 - rate for rate in breaking([1 - rate for rate in rates], gain, random)]


def after_fixes(change: Change, share_of_margin: float) -> Change:
    """Fixes cases worth three points, then loses those and a share of the margin."""

    def changed(rates: Rates, margin: float, random: Random) -> Rates:
        better = fixing(rates, 0.03, random)
        return change(better, fmean(better) - fmean(rates) + share_of_margin * margin, random)

    return changed


def unchanged(rates: Rates, _margin: float, _: Random) -> Rates:
    return rates


NO_WORSE: dict[str, Change] = {
    "unchanged": unchanged,
    "better": lambda rates, margin, random: fixing(rates, margin / 2, random),
    "some broken, as much gained": after_fixes(breaking, 0),
    "unchanged, noisy scores": unchanged,
}
WORSE: dict[str, Change] = {
    "worse evenly": evenly,
    "worse on flaky cases": on_flaky_cases,
    "a few cases broken": breaking,
    "worse, with some fixed": after_fixes(evenly, 1),
}
MUCH_WORSE: dict[str, Change] = {"20 points worse": lambda r, _, random: evenly(r, 0.2, random)}
