"""A figure is about every trial, and says what it is of."""

import pytest

import goldgate
from goldgate.report.figures import metric_rows


def quality(case, trace):
    return goldgate.Grade("pass", scores={"good": trace.output == "good"})


def answer(kind, ctx):
    if kind == "escalate":
        ctx.escalate("unsure")
    if kind == "crash":
        raise RuntimeError("boom")
    return kind


def run(cases, **keys):
    cases = [{"id": f"c{number}"} | case for number, case in enumerate(cases)]
    return goldgate.Suite(cases=cases, **keys).run(store=":memory:")


@pytest.mark.parametrize("lost", ["escalate", "crash"])
def test_a_trial_with_no_answer_has_the_worst_score(lost):
    cases = [{"input": kind} for kind in [*["good"] * 15, "poor", lost]]
    found = run(cases, agent=answer, graders=[quality])
    assert found.metrics["python.good"] == pytest.approx(15 / 17)


def test_a_score_is_only_of_the_cases_that_have_its_grader():
    cases = [{"input": "good", "graders": [quality]}, {"input": "crash"}]
    assert run(cases, agent=answer, graders=[{"contains": "o"}]).metrics["python.good"] == 1


def test_outputs_name_the_field_that_f1_is_of():
    found = run(
        [{"expected": {"vendor": "acme", "total": 20}}],
        agent=lambda _: {"vendor": "acme", "total": 0},
        graders=[{"equals": {"field": "vendor"}}, {"equals": {"field": "total"}}],
        gate={"min": {"f1": 0.95}},
    )
    assert (found.verdict.decision, found.results.label_fields) == ("block", ["vendor"])
    assert "of the field vendor" in found.verdict.checks[0].reason
    assert ("f1 of vendor", "100%", "") in metric_rows(found.results)
