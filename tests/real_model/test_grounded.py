"""`grounded` and `citations` on the real entailment model."""

import pytest

import goldgate

PASSAGES = [
    "You can return any item within 30 days of delivery. Sale items are refunded as store credit.",
    "Standard delivery takes 3 to 5 working days. Express delivery costs 9 euros.",
]
ANSWERS = {
    "Returns are accepted for 30 days after delivery [1]. Express shipping is 9 euros [2].": "",
    "Sure! For a sale item you get store credit [1]. Anything else?": "",
    "Express delivery costs 9 euros [2]. You can return an item within 999 years [1].": "999 years",
    "Sale items are refunded in cash [1].": "in cash",
    "Every order comes with a free gift [2].": "free gift",
}


def bot(answer, ctx):
    ctx.record(spans=[{"kind": "retrieval", "name": "search", "documents": PASSAGES}])
    return answer


@pytest.mark.parametrize("kind", ["grounded", "citations"])
def test_the_unsupported_claim_is_named(model_url, kind):
    cases = [{"input": answer} for answer in ANSWERS]
    suite = goldgate.Suite(agent=bot, cases=cases, graders=[{kind: {"local": True}}])
    for trial, fault in zip(suite.run(store=":memory:").trials, ANSWERS.values(), strict=True):
        assert trial.outcome == ("fail" if fault else "pass"), trial.reason
        assert fault in trial.reason and "costs 9 euros" not in trial.reason
