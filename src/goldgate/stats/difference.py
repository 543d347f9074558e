"""How strongly pass counts speak against a claim about a weighted sum of pass rates.

It is the likelihood ratio test for independent binomials under one linear constraint. The claim
is given its best case, with the difference spread over the groups in whichever way fits the
counts best, so the answer holds for any shape of change.
"""

from collections.abc import Sequence
from math import copysign, inf, log, sqrt

# A weight in the sum, passes and trials. The counts need not be whole.
Group = tuple[float, float, float]


def estimate(groups: Sequence[Group]) -> float:
    return sum(weight * passes / trials for weight, passes, trials in groups)


def distance(groups: Sequence[Group], claim: float) -> float:
    """How far the counts lie above the claim, in standard deviations (the signed root)."""
    gap = estimate(groups) - claim
    if abs(gap) < 1e-12:
        return 0.0
    loss = 0.0
    for (_, passes, trials), rate in zip(groups, closest_rates(groups, claim), strict=True):
        fails = trials - passes
        if passes > 0:
            loss += passes * log(passes / trials / max(rate, 1e-300))
        if fails > 0:
            loss += fails * log(fails / trials / max(1 - rate, 1e-300))
    return copysign(sqrt(2 * max(loss, 0.0)), gap)


def closest_rates(groups: Sequence[Group], claim: float) -> list[float]:
    """The likeliest pass rates that meet the claim: Newton's method on the Lagrange multiplier."""
    gap = estimate(groups) - claim
    low, high = (0.0, inf) if gap > 0 else (-inf, 0.0)
    spread = sum(w * w * (k + 0.5) * (n - k + 0.5) / (n + 1) ** 2 / n for w, k, n in groups)
    pull = gap / spread
    rates: list[float] = []
    for _ in range(100):
        rates, excess, slope = [], -claim, 0.0
        for weight, passes, trials in groups:
            force = pull * weight
            middle = force + trials
            root = sqrt(max(0.0, middle * middle - 4 * force * passes))
            rate = 2 * passes / (middle + root) if middle > 0 else (middle - root) / (2 * force)
            rates.append(rate)
            excess += weight * rate
            if root > 0:
                slope += weight * weight * rate * (1 - rate) / root
        if abs(excess) < 1e-7:
            break
        low, high = (pull, high) if excess > 0 else (low, pull)
        step = pull + excess / slope if slope > 1e-14 else inf
        if low < step < high and abs(step) < 8 * abs(pull):
            pull = step
        else:
            pull = 2 * pull if high - low == inf else (low + high) / 2
    return rates
