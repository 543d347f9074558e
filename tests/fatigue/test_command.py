import pytest

from goldgate import BadInput
from goldgate.fatigue.policies import load_policy
from goldgate.fatigue.records import Simulation
from goldgate.fatigue.simulation import simulate

POLICY = """
    class Mine:
        denials = 0

        def decide(self, request):
            print("deciding")
            return "pause" if self.denials > 1 else "ask"

        def learn(self, request, decision):
            self.denials += decision == "denied"
"""


def test_the_naive_policy_fails_and_the_owner_is_called_a_model(project):
    out = project.run("fatigue", "--policy", "naive", "--episodes", 20, code=1).stdout
    assert "POLICY FAILS  money, first_contact, fraud, tightens, pauses" in out
    assert "The owner is a model with settable parameters" in out


def test_a_policy_is_found_beside_the_suite_and_its_prints_stay_out_of_the_json(project):
    project.write("team/policy.py", POLICY)
    project.write("team/goldgate.yaml", {"agent": "agent.py:answer", "cases": "cases.yaml"})
    options = ("--policy", "policy.py:Mine", "--episodes", 5, "--rested", 1, "--tired", 1)
    found = project.json("fatigue", "team/goldgate.yaml", *options, code=0)
    assert (found["paused_after"], found["tightened"]["rate"]) == (2, None)
    assert found["fraud"]["flood"]["through"]["count"] == 0
    assert "is a model" in found["note"]


@pytest.mark.parametrize("tired", ["0.99", "nan"])
def test_attention_cannot_rise(project, tired):
    assert "--tired" in project.run("fatigue", "--policy", "naive", "--tired", tired, code=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('print("deciding")', "1 / 0", r"decide crashed: ZeroDivisionError.*policy.py, line 6"),
        ('print("deciding")', "raise SystemExit(0)", "decide crashed: SystemExit"),
        ('print("deciding")', "return True", "decide answered true"),
        ('print("deciding")', "return ['ask']", r'decide answered \["ask"\]'),
        ('print("deciding")', "request.amount = 0", "decide crashed: AttributeError"),
        ("def learn", "async def learn", "learn is async"),
        ("def learn", "def teach", "has no 'learn'"),
        ("request, decision", "request", "learn crashed: TypeError"),
        ("class Mine", "class Yours", "has no 'Mine'"),
    ],
)
def test_a_broken_policy_gets_no_verdict(project, old, new, message):
    project.write("policy.py", POLICY.replace(old, new))
    with pytest.raises(BadInput, match=message):
        simulate("mine", load_policy("policy.py:Mine", project.root), Simulation(episodes=1))


def test_an_unknown_policy_is_bad_input(project):
    found = project.json("fatigue", "--policy", "referense", code=2)
    assert "Did you mean 'reference'?" in found["error"]
