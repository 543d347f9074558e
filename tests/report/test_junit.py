import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped

from goldgate.records.results import Check
from goldgate.records.trial import Grade, Trial
from goldgate.report import junit

ANY_TEXT = st.text(st.characters() | st.sampled_from("\x00\x1b\ud800\uffff<>&\"']\r\n"))


def trial(case, outcome="pass", reason="", repeat=0):
    grade = Grade(outcome if outcome in ("pass", "ungraded") else "fail", None, reason, "equals")
    return Trial(case, repeat, outcome, (grade,), seconds=0.25)


def parse(results, ids, trials):
    return JUnitXml.fromstring(junit.junit_xml(results, ids, trials).encode())


def statuses(suite):
    return {test.name: type(test.result[0]) if test.result else None for test in suite}


def test_each_case_is_one_test_with_its_gravest_outcome(results_of):
    outcomes = {
        "good": ["pass", "pass"],
        "flaky": ["pass", "ungraded", "fail", "fail"],
        "crashed": ["error"],
        "escalated": ["abstain"],
        "unknown": ["pass", "ungraded"],
        "waiting": [],
    }
    trials = [trial(c, o, "got 3", n) for c, own in outcomes.items() for n, o in enumerate(own)]
    report = parse(results_of(trials, list(outcomes)), outcomes, trials)
    gate, cases = report
    assert (gate.name, cases.name) == ("routing.gate", "routing.cases")
    assert statuses(gate) == {"all_cases": Failure, "complete": Error}
    assert list(statuses(cases).values()) == [None, Failure, Failure, Failure, Error, Skipped]
    flaky = list(cases)[1]
    assert flaky.time == 1
    assert flaky.result[0].message == "1 passed, 2 failed, 1 ungraded; fail: equals: got 3"
    assert "2 trials, fail: equals: got 3" in flaky.result[0].text
    stated = (report.tests, report.failures, report.errors, report.skipped)
    report.update_statistics()
    assert stated == (report.tests, report.failures, report.errors, report.skipped) == (8, 4, 2, 1)


@pytest.mark.parametrize("trials", [[], [trial("a")]])
@pytest.mark.parametrize("status, shown", [("block", Failure), ("inconclusive", Error)])
def test_a_run_that_did_not_pass_is_never_all_green(results_of, trials, status, shown):
    results = results_of(trials, ["a"], [Check("changes", status, "a case was deleted")])
    gate, _ = parse(results, ["a"], trials)
    assert statuses(gate) == {"changes": shown}


@given(st.lists(ANY_TEXT, min_size=1, max_size=4, unique=True), ANY_TEXT)
def test_any_text_gives_valid_xml_and_unique_names(results_of, ids, text):
    trials = [trial(case, "fail", text) for case in ids]
    results = results_of(trials, checks=[Check(text, "block", text)] * 2, suite=text)
    assert [len(statuses(suite)) for suite in parse(results, ids, trials)] == [2, len(ids)]


def test_names_that_are_cut_or_escaped_stay_apart(results_of):
    ids = ["x" * 300 + "1", "x" * 300 + "2", "\x00", "\\x00", "\\x00 (2)"]
    trials = [trial(case) for case in ids]
    _, cases = parse(results_of(trials), ids, trials)
    assert len(statuses(cases)) == 5


def test_secrets_are_left_out(results_of):
    key = "sk-" + "A1b2" * 10
    trials = [trial(key, "fail", f"sent {key}")]
    assert "A1b2" not in junit.junit_xml(results_of(trials, suite=key), [key], trials)


@pytest.mark.parametrize("failing, last", [(10, None), (400, Failure)])
def test_a_huge_run_is_cut_without_hiding_failures(results_of, monkeypatch, failing, last):
    monkeypatch.setattr(junit, "MOST_BYTES", 20_000)
    trials = [
        trial(f"c{n}", "fail" if n >= 500 - failing else "pass", "é" * 5000) for n in range(500)
    ]
    results, ids = results_of(trials), [t.case for t in trials]
    assert len(junit.junit_xml(results, ids, trials).encode()) < 22_000
    _, cases = parse(results, ids, trials)
    *kept, (name, status) = statuses(cases).items()
    assert [status for _, status in kept[:10]] == [Failure] * 10
    assert name.startswith(f"{500 - len(kept)} more cases")
    assert status is last
