import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.metrics.catalog import duration, format_metric, percent
from goldgate.metrics.measure import measure
from goldgate.records.case import Case
from goldgate.records.trial import ESCALATED, NO_ANSWER, Trial

OUTCOMES = {"p": "pass", "f": "fail", "a": "abstain", "e": "error", "u": "ungraded"}


def measured(*patterns):
    """One pattern a case, one letter a trial."""
    trials = [
        Trial(str(case), repeat, OUTCOMES[letter], escalated=letter == "a")
        for case, pattern in enumerate(patterns)
        for repeat, letter in enumerate(pattern)
    ]
    return measure([], trials)


def labelled(pairs, **options):
    trials = [Trial(str(i), 0, "pass", expected=e, answered=a) for i, (e, a) in enumerate(pairs)]
    return measure([], trials, **options)


def test_five_incidents():
    trials = [
        Trial(str(s), 0, "fail" if s == 180 else "pass", seconds=s) for s in (95, 110, 80, 180, 90)
    ]
    found = measure([], trials)
    wanted = {"accuracy": 0.8, "false_positive_rate": 0.2, "mean_seconds": 111, "p95_seconds": 180}
    assert wanted.items() <= found.metrics.items()
    assert found.intervals["accuracy"] == pytest.approx((0.38, 0.96), abs=0.005)
    assert found.metrics["mean_cost"] is found.metrics["f1"] is None


@pytest.mark.parametrize("repeats", [1, 10])
def test_identical_repeats_do_not_narrow_the_interval(repeats):
    found = measured(*["p" * repeats] * 18, *["f" * repeats] * 2)
    assert found.intervals["accuracy"] == pytest.approx((0.699, 0.972), abs=0.001)


def test_repeats_of_flaky_cases_narrow_it():
    assert measured(*["pf"] * 20).intervals["accuracy"][0] > 0.34
    assert measured(*"pf" * 10).intervals["accuracy"][0] < 0.3


@pytest.mark.parametrize("pattern", ["p", "f", "p" * 50, "pf" * 50])
def test_one_case_gives_a_wide_interval(pattern):
    low, high = measured(pattern).intervals["accuracy"]
    assert high - low > 0.75


def test_no_trials_means_unknown():
    found = measure([Case("a", tags=("edge",))], [])
    for metrics in found.metrics, found.slices["edge"]:
        assert {k: v for k, v in metrics.items() if v is not None} == {"cases": 0, "trials": 0}


@given(st.lists(st.text("pfaeu", min_size=1, max_size=5), min_size=1, max_size=12))
def test_every_trial_counts_and_every_case_weighs_the_same(patterns):
    found = measured(*patterns)
    names = ["accuracy", "false_positive_rate", "abstain_rate", "error_rate", "ungraded_rate"]
    for letter, name in zip("pfaeua", [*names, "escalation_rate"], strict=True):
        wanted = sum(p.count(letter) / len(p) for p in patterns) / len(patterns)
        assert found.metrics[name] == pytest.approx(wanted)
        assert 0 <= found.intervals[name][0] <= found.metrics[name] <= found.intervals[name][1] <= 1
    assert sum(found.outcomes.values()) == found.metrics["trials"] == len("".join(patterns))


def test_sampling_one_case_more_moves_no_figure():
    def trials(repeats):
        easy = [
            Trial(str(i), 0, "pass", seconds=1, cost=1, expected="a", answered="a")
            for i in range(30)
        ]
        hard = {"seconds": 99, "cost": 5, "expected": "b", "answered": "a"}
        return easy + [Trial("hard", r, "fail", **hard) for r in range(repeats)]

    once, often = (measure([], trials(n)).metrics for n in (1, 40))
    assert often == pytest.approx(once | {"trials": 70})


def test_pass_k_goes_up_to_the_fewest_trials():
    metrics = measured("ppf", "pf").metrics
    assert (metrics["pass^2"], metrics["pass@2"]) == (pytest.approx(1 / 6), 1)
    assert "pass^3" not in metrics
    listed = [name for name in measured("p" * 100).metrics if name.startswith("pass^")]
    assert listed == [f"pass^{k}" for k in (*range(1, 17), 100)]


def test_published_tau_bench_figures(shared_data):
    rows = json.loads(
        gzip.decompress((shared_data / "tau-bench/gpt-4o-airline.json.gz").read_bytes())
    )
    trials = [Trial(str(r["task_id"]), r["trial"], "pass" if r["reward"] else "fail") for r in rows]
    metrics = measure([], trials).metrics
    assert [round(metrics[f"pass^{k}"], 3) for k in (1, 2, 3, 4)] == [0.42, 0.273, 0.22, 0.2]
    assert [round(metrics[f"pass@{k}"], 3) for k in (2, 3, 4)] == [0.567, 0.66, 0.72]


def test_macro_averages_are_over_the_expected_and_the_answered_labels():
    metrics = labelled(["aa", "aa", "ab", "bb", "cz"]).metrics
    assert metrics["precision"] == pytest.approx((1 + 1 / 2 + 0 + 0) / 4)
    assert metrics["recall"] == pytest.approx((2 / 3 + 1 + 0 + 0) / 4)
    assert metrics["f1"] == pytest.approx((4 / 5 + 2 / 3 + 0 + 0) / 4)


def test_giving_no_answer_lowers_recall_and_is_no_label():
    metrics = labelled(["aa", ("a", NO_ANSWER), ("a", ESCALATED)]).metrics
    assert (metrics["precision"], metrics["recall"]) == (1, pytest.approx(1 / 3))


@pytest.mark.parametrize("positive", [None, "a"])
def test_labels_on_part_of_the_suite_give_no_figure(positive):
    metrics = labelled(["aa", (None, None)], positive_class=positive).metrics
    assert [metrics[name] for name in ("precision", "recall", "f1")] == [None] * 3


def test_a_positive_class_may_be_any_json_value():
    pairs = [("true", "true"), ("true", "false"), ("true", "false"), ("false", "true")]
    found = labelled(pairs, positive_class=True)
    assert [found.metrics[n] for n in ("precision", "recall", "f1")] == [1 / 2, 1 / 3, 0.4]
    assert found.intervals["f1"][0] < 0.4 < found.intervals["f1"][1]
    assert labelled(pairs, positive_class=False).metrics["recall"] == 0


def test_a_class_never_answered_has_no_precision():
    metrics = labelled(["ab", "bb"], positive_class="a").metrics
    assert [metrics[name] for name in ("precision", "recall", "f1")] == [None, 0, 0]


@pytest.mark.parametrize(
    "silent, mean",
    [
        ({"outcome": "pass"}, None),
        ({"outcome": "ungraded"}, None),
        ({"outcome": "error", "error": "boom"}, 3),
        ({"outcome": "ungraded", "error": "provider is down"}, 3),
    ],
)
@pytest.mark.parametrize("case", ["a", "c"])
def test_only_a_trial_cut_short_may_leave_out_its_usage(silent, mean, case):
    trials = [Trial("a", 0, "pass", cost=2), Trial("b", 0, "pass", cost=4)]
    assert measure([], [*trials, Trial(case, 1, **silent)]).metrics["mean_cost"] == mean


def test_absurd_usage_is_unknown():
    assert measure([], [Trial("a", 0, "pass", tokens=10**400)]).metrics["mean_tokens"] is None


def test_slices_by_tag():
    cases = [Case("a", tags=("x", "y", "x")), Case("b", tags=("y",)), Case("c")]
    found = measure(cases, [Trial("a", 0, "pass"), Trial("b", 0, "fail"), Trial("c", 0, "fail")])
    sizes = {tag: (own["trials"], own["accuracy"]) for tag, own in found.slices.items()}
    assert sizes == {"x": (1, 1), "y": (2, 0.5)}


def test_values_are_written_for_people():
    assert [percent(s) for s in (0, 0.8, 2 / 3, 0.9999, 1e-5)] == [
        *("0%", "80%", "66.7%", "99.99%", "0.001%")
    ]
    assert [duration(s) for s in (0, 0.0123, 111, 2700, 9000)] == [
        *("0 s", "12.3 ms", "111 s", "45 min", "2.5 h")
    ]
    assert (format_metric("mean_tokens", 12000.4), format_metric("mean_cost", 0.00042)) == (
        "12,000",
        "0.00042",
    )
