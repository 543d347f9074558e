"""Small seeded versions of benchmarks/renewal.py."""

from random import Random
from statistics import fmean

import pytest
from renewal import (
    KINDS,
    SUITES,
    drop_ten_times,
    gain_and_revert,
    merge_twenty,
    renew_twenty_times,
)

pytestmark = pytest.mark.slow
SIXTY = SUITES["sixty"]


def test_twenty_pull_requests_cost_under_two_thousand_trials():
    random = Random(0)
    paid, _, blocked, _ = zip(
        *(merge_twenty(SIXTY, random, replays=True) for _ in range(60)), strict=True
    )
    assert 1200 < fmean(paid) < 2000
    assert fmean(blocked) < 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_ten_small_drops_lose_about_one_margin(kind):
    random = Random(0)
    assert 0.4 <= fmean(drop_ten_times(SIXTY, kind, random) for _ in range(10)) <= 1.3


def test_luck_does_not_raise_the_bar():
    random = Random(0)
    statuses = [renew_twenty_times(SIXTY, "a prompt", random)[0] for _ in range(25)]
    assert statuses.count("pass") >= 22


def test_a_gain_of_the_margin_cannot_be_reverted():
    random = Random(0)
    found = [gain_and_revert(SIXTY, random, replays=True) for _ in range(25)]
    assert found.count((True, "block")) >= 19
