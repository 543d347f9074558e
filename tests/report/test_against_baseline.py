import click
import pytest

from goldgate.records.results import Changes, Check, ListedChange, Regression, Shift
from goldgate.records.trial import Trial
from goldgate.report.terminal import run_lines

TRIALS = [Trial(case, repeat, "pass") for case in "ab" for repeat in range(3)]
SETTLED = [Check("regression", "pass", "")]


def regression(**fields):
    rates = {"margin": 0.05, "false_block_rate": 0.05, "miss_rate": 0.1}
    return Regression(**rates, **{"cases": 2, "calls": 6, "baseline_calls": 16} | fields)


def shown(results):
    return " ".join(click.unstyle("\n".join(run_lines(results))).split())


def test_every_kind_of_difference_is_named(results_of):
    found = regression(
        baseline_accuracy=0.9,
        accuracy=0.875,
        difference=-0.025,
        interval=(-0.06, 0.011),
        fixed_size_calls=24,
        broken=[Shift("maybe", None, 1, 0, 8, 1, False), Shift("sure", None, 0.875, 0, 8, 6, True)],
        fixed=[Shift(f"f{n}", None, 0, 1, 8, 4, True) for n in range(7)],
        score_drops=[Shift("a", "rubric.tone", 4.5, 3.125, 8, 8, True)],
        failed_goldens={"g\x1b[2J": "flaky"},
    )
    changes = Changes(
        new=["n"],
        listed=[ListedChange("1a", "case e edited"), ListedChange("2b", "case d deleted", True)],
    )
    text = shown(results_of(TRIALS, checks=SETTLED, regression=found, changes=changes))
    for words in [
        "accuracy 90% before, an estimated 87.5% now: -2.5 points (likely -6.0 to +1.1)",
        "trials 6, where a test of fixed size takes 24 (75% saved)",
        "failed goldens g\\x1b[2J (flaky)",
        "broken sure: passed 7 of 8 before, 0 of 6 now maybe:",
        "0 of 1 now (unconfirmed)",
        "worse scores a: rubric.tone 4.5 before, 3.12 now over 8 trials",
        "and 2 more",
        "new cases n not accepted 1a: case e edited accepted 2b: case d deleted",
    ]:
        assert words in text
    assert "pass^K" not in text


@pytest.mark.parametrize("status, fixed_size", [("pass", 4), ("inconclusive", 24)])
def test_no_saving_is_claimed_where_there_is_none(results_of, status, fixed_size):
    found = regression(fixed_size_calls=fixed_size)
    text = shown(results_of(TRIALS, checks=[Check("regression", status, "")], regression=found))
    assert "trials 6" in text
    assert "fixed size" not in text


def test_a_run_with_no_trials_shows_only_why(results_of):
    checks = [Check("changes", "block", "the graders changed")]
    results = results_of([], ["a"], checks, regression=regression(calls=0), changes=Changes())
    assert shown(results) == (
        "routing run r1 No trial ran. Gate BLOCK changes the graders changed "
        "DEPLOY BLOCKED by changes"
    )


def test_reruns_make_up_the_count_of_trials(results_of):
    results = results_of(TRIALS, regression=regression(calls=8))
    results.metrics["trials"] = 8
    assert "8 trials in 1.5 s: 6 passed, 0 failed, 2 reruns" in shown(results)


def test_an_early_stop_is_not_taken_for_the_whole_suite(results_of):
    text = shown(results_of(TRIALS, regression=regression(stopped_early=True)))
    assert "stopped early" in text
    assert "--resume" not in text
