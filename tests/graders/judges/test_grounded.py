import pytest


def bot(question, ctx):
    passage = {"id": "returns", "text": "Returns are taken for 30 days."}
    ctx.record(spans=[{"kind": "retrieval", "name": "search", "documents": [passage]}])
    return "You have 30 days [1]. We also pay you 50 euros [1]."


CASES = [{"id": "a", "input": "Can I return it?"}]


@pytest.mark.parametrize("kind", ["grounded", "citations"])
@pytest.mark.parametrize(
    ("supported", "outcome", "reason"),
    [
        ([True, True], "pass", ""),
        ([True, False], "fail", '"We also pay you 50 euros."'),
        ([True], "ungraded", "one verdict for each of 2 claims"),
        (True, "ungraded", "a list of true or false"),
    ],
)
def test_a_judge_decides_each_claim(judged, vendor, kind, supported, outcome, reason):
    vendor.reply = {"reason": "I read both.", "supported": supported}
    run = judged({kind: {}}, agent=bot, cases=CASES)
    assert run.trials[0].outcome == outcome and reason in run.trials[0].reason
    shown = vendor.requests[0]["messages"][-1]["content"]
    assert "Returns are taken for 30 days." in shown and '"You have 30 days."' in shown
    if outcome != "ungraded":
        assert run.metrics[f"{kind}.supported"] == sum(supported) / 2
