from goldgate.metrics.opportunities import opportunities
from goldgate.records.case import Case
from goldgate.records.results import HumanTime, Opportunities, Slow
from goldgate.records.trial import NO_ANSWER, Grade, Trial


def found(trials, cases=()):
    return opportunities(cases, trials, rerun=lambda case: f"rerun {case}")


def wrong(case, expected="a", answered="b", grader="equals"):
    grades = (Grade("fail", 0, "no", grader),)
    return Trial(case, 0, "fail", grades, expected=expected, answered=answered)


def test_a_clean_run_has_nothing_to_fix():
    assert found([Trial("a", 0, "pass")]) == Opportunities()


def test_failures_are_grouped_by_confusion_largest_first():
    first, second = found([wrong("1", "x", "y"), wrong("2"), wrong("3"), wrong("3")]).failures
    assert (first.expected, first.answered, first.trials, first.cases) == ("a", "b", 3, ["2", "3"])
    assert (first.reason, first.rerun, second.cases) == ("equals: no", "rerun 2", ["1"])


def test_failures_that_labels_do_not_explain_are_grouped_by_cause():
    crashes = [
        Trial(c, 0, "error", error=f"KeyError: {c}", expected=c, answered=NO_ANSWER) for c in "12"
    ]
    others = [wrong("3", "a", "a", "budget"), wrong("4", "b", "b", "budget")]
    trials = [Trial("6", 0, "ungraded"), *crashes, *others, wrong("5", None, None, "regex")]
    assert [g.cases for g in found(trials).failures] == [["1", "2"], ["3", "4"], ["5"], ["6"]]


def test_flaky_cases_come_before_broken_ones():
    passes = [Trial(case, 1, "pass") for case in ("rare", "rare", "rare", "often", "fine")]
    listed = found([wrong("broken"), wrong("rare"), wrong("often"), *passes]).least_reliable
    assert [(c.case, c.passed, c.trials) for c in listed] == [
        *(("often", 1, 2), ("rare", 3, 4), ("broken", 0, 1))
    ]


def test_times_stand_beside_the_persons():
    trials = [Trial(c, 0, "pass", seconds=s) for c, s in (("a", 1), ("a", 3), ("b", 9))]
    result = found(trials, [Case("a", human_seconds=60), Case("b"), Case("c", human_seconds=5)])
    assert result.slowest == [Slow("b", 9, None), Slow("a", 2, 60)]
    assert result.time_to_resolve == HumanTime(1, 60, 2)


def test_lists_are_bounded():
    result = found([wrong(str(i), answered=str(i % 15)) for i in range(900)])
    assert len(result.failures) == len(result.least_reliable) == 10
    assert (result.failures[0].trials, len(result.failures[0].cases)) == (60, 20)
