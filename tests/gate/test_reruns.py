import pytest
from replay import sixty
from reruns import measure
from simulated.replays import PROMPT

from goldgate.gate.reruns import weigh_run
from goldgate.records.results import Check, Regression


@pytest.mark.parametrize(
    ("status", "interval", "counts_as"),
    [
        ("inconclusive", (-0.2, -0.02), "inconclusive"),  # stopped on its way to a block
        ("inconclusive", (-0.1, 0.05), None),
        ("inconclusive", (-0.8, 0.2), None),  # the provider was down
        ("inconclusive", None, None),
        ("block", None, "block"),
    ],
)
def test_an_open_run_counts_only_if_it_leans_towards_a_drop(status, interval, counts_as):
    counts = dict.fromkeys(("cases", "calls", "baseline_calls"), 60)
    figures = Regression(
        margin=0.1, false_block_rate=0.05, miss_rate=0.1, interval=interval, **counts
    )
    attempt = weigh_run("r", [Check("regression", status, "")], figures)
    assert (attempt and attempt.decision) == counts_as


@pytest.mark.slow
@pytest.mark.parametrize(("touched", "tool"), [(1, PROMPT), (0.3, "tool")], ids=["live", "paired"])
def test_reruns_let_few_more_drops_through_and_clear_false_blocks(touched, tool):
    """A quick, seeded run of the benchmark. The bounds allow for so few versions."""
    worse = measure(sixty(touched), tool, 60, worse=True)
    assert worse.with_reruns <= min(0.15, worse.at_once + 0.04) < worse.if_forgotten
    good = measure(sixty(touched), tool, 120, worse=False)
    assert good.at_once < good.with_reruns >= 0.97
