import pytest

pytestmark = pytest.mark.slow

AGENT = """
def old(question):
    return "Paris"

def new(question):
    return {"France": "Lyon\\x1b[2J", "Spain": "", "Italy": None}[question]
"""


def test_one_case_shows_expected_got_and_the_earlier_answer(project):
    project.write("agent.py", AGENT)
    cases = [
        {"id": name, "input": name, "expected": "Paris"} for name in ("France", "Spain", "Italy")
    ]
    project.write("goldgate.yaml", {"agent": "agent.py:old", "cases": cases, "graders": ["equals"]})
    old = project.json("run")["run"]
    project.run("run", "--agent", "agent.py:new", code=1)
    for case, got in (("France", "Lyon\\x1b[2J"), ("Spain", "(empty text)"), ("Italy", "null")):
        shown = " ".join(project.run("report", "--case", case, code=0).stdout.split())
        assert f"expected Paris An earlier run pass trial 1 of {old} got Paris" in shown
        assert f"This run fail trial 1 got {got} why equals" in shown
    assert project.json("report", old, "--case", "Spain")["earlier"] is None
    assert "Did you mean 'France'" in project.run("report", "--case", "Frence", code=2).stderr
