"""A quick, seeded run of the gate's benchmark. The bounds allow for so few gates."""

from random import Random
from statistics import fmean

import pytest
from gate import SUITES, measure
from simulated.agents import NO_WORSE, WORSE
from simulated.gates import run_gate

GATES = 80


def share(outcomes, decision):
    return fmean(found == decision for found, _, _ in outcomes)


@pytest.mark.parametrize("agent", NO_WORSE)
def test_an_agent_that_is_no_worse_is_seldom_blocked(agent):
    outcomes = measure("small", agent, GATES)
    assert share(outcomes, "block") <= 0.1
    assert share(outcomes, "inconclusive") <= 0.05


@pytest.mark.parametrize("agent", WORSE)
def test_a_drop_of_the_margin_seldom_passes(agent):
    assert share(measure("small", agent, GATES), "pass") <= 0.18


@pytest.mark.slow
def test_the_rates_hold_on_random_suites():
    assert share(measure("random", "unchanged", GATES), "block") <= 0.1
    assert share(measure("random", "worse on flaky cases", GATES), "pass") <= 0.18


def test_it_takes_fewer_calls_than_a_fixed_size():
    outcomes = measure("tau-bench", "unchanged", 40)
    assert fmean(calls for _, calls, _ in outcomes) <= 0.7 * outcomes[0][2]
    assert min(calls for decision, calls, _ in outcomes if decision == "pass") >= 50


def test_a_clear_drop_stops_the_first_round():
    outcomes = measure("mature", "20 points worse", 20)
    assert share(outcomes, "block") == 1
    assert fmean(calls for _, calls, _ in outcomes) < 80


def test_reported_accuracy_is_not_biased_by_uneven_sampling():
    setup, random = SUITES["mature"], Random(0)
    found = [run_gate(setup, setup.rates, random).metrics["accuracy"] for _ in range(40)]
    assert fmean(found) == pytest.approx(fmean(setup.rates), abs=0.012)
