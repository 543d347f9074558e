"""A quick, seeded run of replay's benchmark. The bounds allow for so few gates."""

import pytest
from replay import measure, random_suites, sixty

GATES = 40


def test_a_refactor_costs_nothing_and_passes_after_a_renewal_too():
    assert measure(sixty(0), None, "none", GATES, "renewed") == (1, 0, 0)


def test_a_new_prompt_costs_what_a_live_gate_does():
    prompt, live = (measure(sixty(1), "prompt", "none", 10, kind) for kind in ("first", "none"))
    assert prompt == live


def test_a_change_to_some_trials_is_cheap_and_keeps_the_promise():
    harmless = measure(sixty(0.3), "tool", "none", GATES)
    assert harmless.passed >= 0.9
    assert harmless.tokens < 20
    assert measure(sixty(0.3), "tool", "margin", GATES).passed <= 0.18


def test_a_change_that_fails_all_it_touches_is_blocked_under_the_margin():
    assert measure(sixty(0.05), "tool", "all", GATES).blocked >= 0.9
    assert measure(sixty(0.05), "tool", "all, after the reply", 10) == (0, 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suites", "recordings"), [(random_suites(0.3), "renewed"), (sixty(1), "against")]
)
def test_the_rates_hold_on_other_recordings(suites, recordings):
    assert measure(suites, "tool", "none", 2 * GATES, recordings).passed >= 0.9
    assert measure(suites, "tool", "margin", 2 * GATES, recordings).passed <= 0.18


@pytest.mark.slow
def test_two_drops_of_half_the_margin_seldom_pass():
    assert measure(sixty(0.3), "tool", "margin", 2 * GATES, "slid").passed <= 0.18
