"""Shares of trials: accuracy and its kin, pass^K and pass@K."""

from goldgate.metrics.catalog import OUTCOME_RATES, repeats_in
from goldgate.metrics.sample import UNKNOWN, Estimate, Sample, tally
from goldgate.stats.intervals import chance_all_pass, chance_any_passes, clustered_share

MOST_K_LISTED = 16

# Repeats a case -> hits among them -> cases.
Tallies = dict[int, dict[int, int]]


def rates(sample: Sample) -> dict[str, Estimate]:
    outcomes = _outcomes(sample)
    tallies = {name: _tallies(outcomes, outcome) for name, outcome in OUTCOME_RATES.items()}
    tallies["escalation_rate"] = {
        repeats: tally([trial.escalated for trial in block], repeats, True)
        for repeats, block in sample.blocks.items()
    }
    found = {name: _chance(sample, own) for name, own in tallies.items()}
    fewest = sample.fewest_repeats
    listed = [*range(1, min(fewest, MOST_K_LISTED + 1)), fewest] if fewest else []
    for sign in "^@":
        for k in listed:
            found[f"pass{sign}{k}"] = _chance(sample, tallies["accuracy"], k, sign)
    return found


def pass_chance(sample: Sample, name: str) -> Estimate:
    """pass^K or pass@K for any K, listed or not."""
    passes = _tallies(_outcomes(sample), "pass")
    return _chance(sample, passes, repeats_in(name) or 1, name[len("pass")])


def _outcomes(sample: Sample) -> dict[int, list[str]]:
    return {repeats: [t.outcome for t in block] for repeats, block in sample.blocks.items()}


def _tallies(outcomes: dict[int, list[str]], wanted: str) -> Tallies:
    return {repeats: tally(column, repeats, wanted) for repeats, column in outcomes.items()}


def _chance(sample: Sample, tallies: Tallies, k: int = 1, sign: str = "^") -> Estimate:
    """With k of 1 this is the plain share."""
    if sample.fewest_repeats < k:
        return UNKNOWN
    estimator = chance_all_pass if sign == "^" else chance_any_passes
    shares = [
        (estimator(hits, repeats, k), cases)
        for repeats, own in tallies.items()
        for hits, cases in own.items()
    ]
    # Cases weigh the same, so many repeats of one case make up for few of another only in part.
    noise = sum(len(block) / repeats**2 for repeats, block in sample.blocks.items())
    return clustered_share(shares, most=sample.cases**2 / noise / k)
