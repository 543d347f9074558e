"""Whether two runs differ on the same cases, and by how much.

The case is the unit: its repeats are averaged first, so repeating a case never makes it count as
several. With one repeat all of this is McNemar's exact test and Tango's score interval.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import exp, fsum, lcm, log, sqrt

from goldgate.stats.distributions import Distribution, log_choose, sum_upper_tail, z_score
from goldgate.stats.intervals import Z

LEVEL = 0.05

Counts = tuple[int, int, int, int]  # a case's passes and trials in A, then in B
Tally = Mapping[Counts, int]  # how many cases have those counts

# Gaps are tested in whole steps. Rounding them costs a little power, and nothing of the level.
_MOST_STEPS = 120
# Small gaps do not rule out cases that flip wholly, so the interval assumes this many.
_DOUBTFUL_CASES = 2
_SMALLEST = 5e-324  # a chance is never reported as 0


def gap(counts: Counts) -> float:
    """Return a case's pass rate in B less its pass rate in A."""
    passes_a, trials_a, passes_b, trials_b = counts
    return (passes_b * trials_a - passes_a * trials_b) / (trials_a * trials_b)


def mean_gap(tally: Tally) -> float:
    mean = fsum(gap(counts) * cases for counts, cases in tally.items()) / sum(tally.values())
    return mean if abs(mean) > 1e-14 else 0.0


def mcnemar(gained: int, lost: int) -> float:
    """Return McNemar's exact two-sided p-value.

    The sum is taken relative to its largest term, so it cannot underflow.
    """
    flips, fewer = gained + lost, min(gained, lost)
    if flips - 2 * fewer <= 1:
        return 1.0
    total = term = 1.0
    for k in range(fewer, 0, -1):
        term *= k / (flips - k + 1)
        total += term
    return max(_SMALLEST, exp(log_choose(flips, fewer) + log(total) - (flips - 1) * log(2)))


def p_value(tally: Tally) -> float:
    """Return the two-sided p-value, from flipping the sign of each case's gap.

    Where a case has more trials in one run, its gap is lopsided even if nothing changed, and sign
    flips alone would raise false alarms. Shuffling each case's trials between the runs must then
    find the difference too.
    """
    mean = mean_gap(tally)
    if not mean:
        return 1.0
    steps = min(_MOST_STEPS, lcm(*{trials for counts in tally for trials in counts[1::2]}))
    scale = steps if mean > 0 else -steps
    gaps: Counter[int] = Counter()
    for counts, cases in tally.items():
        gaps[round(gap(counts) * scale)] += cases
    seen = sum(size * cases for size, cases in gaps.items())
    del gaps[0]
    if len({abs(size) for size in gaps}) == 1 and seen > 0:
        ahead = sum(cases for size, cases in gaps.items() if size > 0)
        chance = mcnemar(ahead, gaps.total() - ahead)
    else:
        chance = 2 * sum_upper_tail([({s: 0.5, -s: 0.5}, cases) for s, cases in gaps.items()], seen)
    if any(counts[1] != counts[3] for counts in tally):
        shuffled = [
            (_shuffled_distribution(counts, scale), cases) for counts, cases in tally.items()
        ]
        chance = max(chance, 2 * sum_upper_tail(shuffled, seen))
    return max(_SMALLEST, min(1.0, chance))


def interval(tally: Tally, p: float) -> tuple[float, float]:
    """Return the 95% interval of the mean gap. It leaves out 0 exactly when `p` is significant.

    It is Tango's at an effective size, which grows as the gaps get smaller than whole flips.
    """
    size, mean = sum(tally.values()), mean_gap(tally)
    seen = [(gap(counts), cases) for counts, cases in tally.items()]
    # Flaky cases whose gaps happen to be small are still noisy, so shuffling sets a floor.
    by_chance = [
        (dealt, chance * cases)
        for counts, cases in tally.items()
        for dealt, chance in _shuffles(counts)
    ]
    moved, squares = (
        max(fsum(abs(g) ** power * cases for g, cases in gaps) for gaps in (seen, by_chance))
        for power in (1, 2)
    )
    weight = (moved + _DOUBTFUL_CASES) / (squares + _DOUBTFUL_CASES)
    gained, lost = (max(0.0, moved + sign * mean * size) / 2 for sign in (1, -1))
    low, high = tango(gained * weight, lost * weight, size * weight)
    if (low > 0 or high < 0) == (p < LEVEL):
        return low, high
    # The exact test has the last word: the end nearest to 0 goes where its p-value puts it.
    near = mean * (1 - Z / max(Z / 2, z_score(max(p, 1e-300) / 2)))
    return (near, high) if mean > 0 else (low, near)


def tango(gained: float, lost: float, cases: float) -> tuple[float, float]:
    """Return Tango's 95% score interval for the difference of paired shares."""

    def plausible(claim: float) -> bool:
        b = (2 * cases - gained + lost) * claim - gained - lost
        losing = (sqrt(max(0.0, b * b + 8 * cases * lost * claim * (1 - claim))) - b) / (4 * cases)
        variance = cases * (2 * losing + claim * (1 - claim))
        return (gained - lost - cases * claim) ** 2 <= Z * Z * variance

    def edge(outside: float) -> float:
        inside = (gained - lost) / cases
        for _ in range(60):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if plausible(middle) else (inside, middle)
        return inside

    return edge(-1.0), edge(1.0)


def fisher(counts: Counts) -> float:
    """Return Fisher's exact p-value for one case: twice the chance of a gap this far its way."""
    seen = gap(counts)
    beyond = (chance for size, chance in _shuffles(counts) if (size - seen) * seen >= 0)
    return min(1.0, 2 * fsum(beyond))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values adjusted so that the level holds for all the comparisons together."""
    adjusted, floor = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
    return adjusted


def _shuffles(counts: Counts) -> Iterator[tuple[float, float]]:
    """Yield each gap that shuffling the case's trials between the runs gives, with its chance."""
    passes_a, trials_a, passes_b, trials_b = counts
    passes = passes_a + passes_b
    deals = log_choose(trials_a + trials_b, passes)
    for in_b in range(max(0, passes - trials_a), min(passes, trials_b) + 1):
        ways = log_choose(trials_a, passes - in_b) + log_choose(trials_b, in_b)
        yield gap((passes - in_b, trials_a, in_b, trials_b)), exp(ways - deals)


def _shuffled_distribution(counts: Counts, scale: int) -> Distribution:
    distribution: Distribution = {}
    for size, chance in _shuffles(counts):
        step = round(size * scale)
        distribution[step] = distribution.get(step, 0.0) + chance
    return distribution
