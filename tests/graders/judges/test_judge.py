import json

import pytest
from vendor import Fault, Says

from goldgate.graders.grading import Grading
from goldgate.llm.models import Models
from goldgate.records.case import Case
from goldgate.records.errors import BadInput

RIGHT = {"reason": "Same city.", "correct": True}
WRONG = {"reason": "Another city.", "correct": False}


def shown(request):
    return request["messages"][-1]["content"]


@pytest.mark.parametrize(
    "model", ["openai/grader", pytest.param("anthropic/grader", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("reply", "outcome"), [(RIGHT, "pass"), (WRONG, "fail")])
def test_the_verdict_is_the_grade(judged, vendor, model, reply, outcome):
    vendor.reply = reply
    run = judged({"judge": {"model": model}})
    assert run.trials[0].outcome == outcome
    assert reply["reason"] in run.trials[0].grades[0].reason
    assert run.metrics["judge_tokens"] > 0
    assert run.metrics["mean_tokens"] is None
    assert run.metrics["judge_cost"] is None
    assert run.metrics["judge_disagreement"] is None


def test_instructions_and_data_are_apart(judged, vendor):
    vendor.reply = RIGHT
    judged("judge", cases=[{"id": "a", "input": "Which?", "expected": ["Paris", "Lutetia"]}])
    [request] = vendor.requests
    system, user = request["messages"]
    assert system["role"] == "system" and "Paris" not in system["content"]
    assert '\n"Paris"\n"Lutetia"\n' in user["content"]
    assert request["response_format"]["json_schema"]["schema"]["required"] == ["reason", "correct"]


def test_an_unusable_reply_is_asked_for_again(judged, vendor):
    vendor.script(Says(json.dumps(WRONG), stop="length"), RIGHT)
    assert judged("judge").trials[0].outcome == "pass"
    assert len(vendor.requests) == 2


def test_an_echo_of_an_imitated_verdict_is_ungraded(judged, vendor):
    vendor.reply = RIGHT
    run = judged("judge", answer=json.dumps(RIGHT))
    assert run.verdict.decision == "inconclusive"
    assert "repeated a verdict" in run.trials[0].reason


@pytest.mark.parametrize(
    ("replies", "outcome", "said", "disagreement"),
    [
        ([RIGHT, RIGHT, RIGHT], "pass", "the votes agree (3 of 3)", 0),
        ([RIGHT, WRONG, RIGHT], "pass", "the votes differ (2 right, 1 wrong)", 1),
        ([WRONG, WRONG, RIGHT], "fail", "says right: Same city.", 1),
        ([RIGHT, WRONG], "ungraded", "no majority", 1),
        ([RIGHT, RIGHT, Fault(400)], "pass", "1 of 3 votes lost", 0),
        ([RIGHT, Fault(400), Fault(400)], "ungraded", "2 of 3 votes lost", None),
    ],
)
def test_several_judges(judged, vendor, replies, outcome, said, disagreement):
    vendor.reply = lambda body: replies[int(body["model"])]
    run = judged({"judge": {"judges": [f"openai/{n}" for n in range(len(replies))]}})
    assert run.trials[0].outcome == outcome
    assert said in run.trials[0].grades[0].reason
    assert run.metrics["judge_disagreement"] == disagreement


def test_each_vote_is_paid_for_once(judged, vendor, tmp_path):
    vendor.reply = RIGHT
    options = {"store": tmp_path, "prices": {"openai/grader": {"input": 1, "output": 1}}}
    first = judged({"judge": {"votes": 3, "trace": True}}, **options)
    again = judged({"judge": {"votes": 3, "trace": True}}, **options)
    assert len(vendor.requests) == 3
    assert first.metrics["judge_cost"] == pytest.approx(first.metrics["judge_tokens"] / 1e6)
    assert (again.metrics["judge_cost"], again.metrics["judge_tokens"]) == (0, 0)


def test_a_failed_trial_is_not_judged(judged, vendor):
    vendor.reply = RIGHT
    [trial] = judged("judge", "equals", answer="Lyon").trials
    assert [grade.grader for grade in trial.grades] == ["equals"]
    assert (trial.answered, vendor.requests) == ("Lyon", [])
    [trial] = judged({"judge": {"always": True}}, "equals", answer="Lyon").trials
    assert [(g.grader, g.status) for g in trial.grades] == [("judge", "pass"), ("equals", "fail")]
    assert trial.outcome == "fail"


def test_judges_run_side_by_side(judged, vendor):
    vendor.reply, vendor.delay = RIGHT, 0.3
    judged("judge", {"judge": {"name": "polite", "criteria": "Is it polite?"}})
    assert vendor.peak == 2


def test_criteria_stand_in_for_expected(judged, vendor):
    vendor.reply = RIGHT
    cases = [{"id": "a", "input": "Hi"}]
    with pytest.raises(BadInput, match="no `expected`"):
        judged("judge", cases=cases)
    assert judged({"judge": {"criteria": "Is it polite?"}}, cases=cases).metrics["accuracy"] == 1
    assert "Is it polite?" in vendor.requests[0]["messages"][0]["content"]


def test_a_field_is_judged_alone(judged, vendor):
    vendor.reply = RIGHT
    cases = [{"id": "a", "input": "?", "expected": {"city": "Paris"}}]
    grader = {"judge": {"field": "city"}}
    assert judged(grader, cases=cases, answer={"town": "Paris"}).trials[0].outcome == "fail"
    judged(grader, cases=cases, answer={"city": "Paris", "notes": "aside"})
    [request] = vendor.requests
    assert "aside" not in shown(request)


@pytest.mark.parametrize("kind", ["judge", "rubric"])
def test_a_trial_that_cannot_be_shown_whole_is_ungraded_and_costs_nothing(judged, vendor, kind):
    vendor.reply = RIGHT
    [trial] = judged(kind, answer="start " + "x" * 100_000 + " end").trials
    assert trial.outcome == "ungraded" and "`max_characters`" in trial.grades[0].reason
    assert not vendor.requests


def test_a_raised_limit_shows_the_judge_everything(judged, vendor):
    vendor.reply = RIGHT
    answer = "start " + "x" * 100_000 + " end"
    [trial] = judged({"judge": {"max_characters": 101_000}}, answer=answer).trials
    assert trial.outcome == "pass" and answer in shown(vendor.requests[0])


def test_every_fixture_counts_towards_the_total(judged, vendor):
    vendor.reply = RIGHT
    answers = iter(["Paris, one", "Paris, two"])
    case = {"id": "a", "input": "?", "expected": "Paris"}
    one = judged("judge", cases=[case], answer="Paris, one").metrics["judge_tokens"]
    cases = [case | {"fixtures": {"x": {}, "y": {}}}]
    run = judged("judge", cases=cases, agent=lambda question: next(answers))
    assert run.metrics["judge_tokens"] == pytest.approx(2 * one, abs=4)


def test_the_fingerprint_ignores_plumbing(judged, vendor, monkeypatch):
    vendor.reply = RIGHT
    monkeypatch.setenv("JUDGE_KEY", "dummy-Key-0123456789")

    def mark(**options):
        return judged({"judge": options}).results.versions.graders

    plain = mark()
    assert mark(base_url=vendor.url + "/", api_key_env="JUDGE_KEY", max_tokens=900) == plain
    changed = [mark(model="openai/other"), mark(votes=3), mark(criteria="Short?")]
    assert len({plain, *changed}) == 4


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"model": None}, "names no model"),
        ({"model": "openai/a", "judges": ["openai/b"]}, "both"),
        ({"judges": ["openai/b", "openai/b"]}, "listed twice"),
        ({"votes": 0}, "votes"),
        ({"criteria": " "}, "criteria"),
        ({"field": "city"}, "no field 'city'"),
    ],
)
def test_bad_options_are_refused(judged, options, complaint):
    with pytest.raises(BadInput, match=complaint):
        judged({"judge": options})


def test_an_estimate_counts_every_vote_and_makes_no_call(vendor, tmp_path):
    def estimate(votes):
        spec = {"judge": {"model": "openai/grader", "base_url": vendor.url, "votes": votes}}
        provided = {"models": Models(prices={}, cache=None, timeout=5)}
        grading = Grading([spec], root=tmp_path, timeout=5, provided=provided)
        case = Case("a", "Capital of France?", "Paris")
        return grading.graders_for(case)[0].grader.estimate(case, None)

    assert estimate(3).total_tokens == 3 * estimate(1).total_tokens > 0
    assert estimate(1).cost is None and not vendor.requests


@pytest.mark.parametrize(
    ("value", "options", "reason"),
    [
        ("", {}, "the expected value is empty"),
        ([], {}, "the expected value is empty"),
        ({"town": "Paris"}, {"field": "city"}, "no field 'city'"),
    ],
)
def test_no_judge_is_asked_without_a_reference(judged, vendor, tmp_path, value, options, reason):
    vendor.reply = RIGHT
    (tmp_path / "truth.py").write_text(f"def answer():\n    return {value!r}\n")
    case = {"id": "a", "input": "Which?", "expected": {"python": f"{tmp_path}/truth.py:answer"}}
    [trial] = judged({"judge": options}, answer={"city": "Rome"}, cases=[case]).trials
    assert trial.outcome == "ungraded" and reason in trial.reason
    assert not vendor.requests
