from collections import Counter
from random import Random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.calibration.agreement import FIGURES, LabelledAnswers, Pair, measure_agreement
from goldgate.calibration.records import AnswerLabel, GradedAnswer
from goldgate.stats.correction import (
    Stratum,
    allocate,
    bounded_share,
    draw,
    post_stratified,
    undo_errors,
)


def population(both_pass, both_fail, false_pass, false_fail, ungraded=0):
    rows = [("pass", True)] * both_pass + [("fail", False)] * both_fail
    rows += [("pass", False)] * false_pass + [("fail", True)] * false_fail
    rows += [("ungraded", False)] * ungraded
    answers = [
        GradedAnswer(str(i), 0, None, None, None, None, None, r[0]) for i, r in enumerate(rows)
    ]
    return answers, [accepted for _, accepted in rows]


def test_a_few_random_labels_give_a_valid_and_narrower_interval():
    answers, truth = population(679, 582, 89, 137)
    held, widths, alone = [], [], []
    for seed in range(300):
        picked = Random(seed).sample(range(len(truth)), 150)
        _, (low, high) = LabelledAnswers(
            answers, {i: AnswerLabel(truth[i]) for i in picked}
        ).corrected_accuracy()
        held.append(low <= fmean(truth) <= high)
        widths.append(high - low)
        _, (low, high) = post_stratified([Stratum(1, len(truth), [(truth[i], 1) for i in picked])])
        alone.append(high - low)
    assert fmean(held) >= 0.93
    assert fmean(widths) <= 0.8 * fmean(alone)


def test_weights_undo_a_sample_that_favours_failures():
    answers, truth = population(450, 15, 25, 10)
    groups = [[i for i, a in enumerate(answers) if a.verdict == r] for r in ("pass", "fail")]
    held = Counter()
    for seed in range(200):
        drawn = draw(groups, 60, seed)
        taken = Counter(group for group, _ in drawn)
        labelled = LabelledAnswers(
            answers, {i: AnswerLabel(truth[i], len(groups[g]) / taken[g]) for g, i in drawn}
        )
        intervals = labelled.agreement().intervals | {"accuracy": labelled.corrected_accuracy()[1]}
        for name, value in (("false_pass_rate", 25 / 40), ("agreement", 0.93), ("accuracy", 0.92)):
            held[name] += intervals[name][0] <= value <= intervals[name][1]
    assert taken[1] > 3 * 60 * 25 / 500
    assert min(held.values()) >= 0.92 * 200


def test_labels_on_failures_alone_say_nothing_of_false_passes():
    answers, truth = population(50, 30, 10, 10)
    labelled = LabelledAnswers(
        answers, {i: AnswerLabel(truth[i]) for i, a in enumerate(answers) if a.verdict == "fail"}
    )
    assert labelled.agreement().false_pass_rate is None
    assert labelled.corrected_accuracy() == (None, pytest.approx((0.1, 0.7)))
    assert "passed has a label" in labelled.warnings()[0]


def test_labels_that_favour_a_verdict_are_weighted_by_it():
    answers, truth = population(160, 40, 40, 10)
    picked = [i for i, a in enumerate(answers) if a.verdict == "fail" or i % 10 == 0]
    labelled = LabelledAnswers(answers, {i: AnswerLabel(truth[i]) for i in picked})
    assert labelled.agreement().false_pass_rate == pytest.approx(0.5)


def test_ungraded_trials_stay_in_the_corrected_figure():
    answers, truth = population(50, 45, 0, 0, ungraded=5)
    labels = dict(enumerate(map(AnswerLabel, truth)))
    assert LabelledAnswers(answers, labels).corrected_accuracy() == (0.5, (0.5, 0.5))
    graded = {i: label for i, label in labels.items() if i < 95}
    assert LabelledAnswers(answers, graded).corrected_accuracy()[1] == pytest.approx((0.5, 0.55))


def test_repeats_of_one_case_do_not_narrow_the_rates():
    once = [Pair(str(i), i % 3 == 0, i % 2 == 0, 1) for i in range(20)]
    for name in FIGURES:
        assert measure_agreement(once * 8).intervals[name] == pytest.approx(
            measure_agreement(once).intervals[name]
        )


def test_undoing_errors():
    lax, harsh = bounded_share(0.2, 100), bounded_share(0.1, 100)
    found = undo_errors(bounded_share(0.55, 200), lax, harsh)
    assert found.value == pytest.approx(0.5)
    assert 0.3 < found.low < 0.42 and 0.58 < found.high < 0.7
    assert (
        undo_errors(bounded_share(0.5, 200), bounded_share(0.6, 50), bounded_share(0.5, 50)) is None
    )
    assert undo_errors(bounded_share(0.0, 500), lax, harsh) is None


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from([1, 1, 7.5])), max_size=12))
def test_every_figure_lies_in_its_interval(rows):
    found = measure_agreement([Pair(str(i), *row) for i, row in enumerate(rows)])
    for name in FIGURES:
        if (value := getattr(found, name)) is not None:
            low, high = found.intervals[name]
            assert -1 <= low <= value + 1e-9 and value - 1e-9 <= high <= 1


@given(st.lists(st.integers(0, 40), max_size=3), st.integers(3, 150))
def test_a_sample_has_the_size_asked_for_and_misses_no_group(sizes, wanted):
    taken = allocate(sizes, wanted)
    assert sum(taken) == min(wanted, sum(sizes))
    assert all(min(1, size) <= own <= size for own, size in zip(taken, sizes, strict=True))
