import pytest

from goldgate.records.case import ExpectedAction
from goldgate.records.errors import BadInput

REFUND = {
    "id": "refund",
    "scenarioDescription": "A late parcel",
    "userPrompt": "Refund order 007",
    "expectedFinalOutputKeywords": ["refund", "007"],
    "expectedToolCalls": [{"toolName": "refund", "args": {"order": "007"}}],
    "owner": "billing",
}
AGENT = """
def answer(prompt, ctx):
    ctx.record(actions=[{"tool": "refund", "args": {"order": "007"}}])
    return "Your refund is on its way"
"""
WORDLESS = {"id": "quiet", "userPrompt": "Hello", "expectedToolCalls": []}


def test_keywords_calls_and_the_rest_are_kept(project, imported):
    got = imported(project.write("traces.json", [REFUND]))
    case = got.cases["refund"]
    assert (case.input, case.expected) == ("Refund order 007", ["refund", "007"])
    assert case.actions == [ExpectedAction("refund", {"order": "007"})]
    assert (case.golden, case.metadata) == ("A late parcel", {"owner": "billing"})
    assert "`require: any`" in got.notes


def test_all_keywords_are_required_until_the_user_asks_for_any(project, imported):
    imported(project.write("traces.json", [REFUND]))
    project.write("out/agent.py", AGENT)
    project.run("run", "out/goldgate.yaml", code=1)
    suite = project.root / "out/goldgate.yaml"
    suite.write_text(suite.read_text().replace("require: all", "require: any"))
    project.run("run", suite, code=0)


def test_a_trace_without_keywords_is_set_aside_and_named(project, imported):
    got = imported(project.write("traces.json", [REFUND, WORDLESS]))
    assert list(got.cases) == ["refund"]
    assert "1 case (quiet), kept in set-aside.yaml" in got.notes
    assert "id: quiet" in (project.root / "out/set-aside.yaml").read_text()


def test_a_trace_with_calls_alone_is_graded_on_them(project, imported):
    calls = [{"toolName": "find", "args": {"where": {"total": {"$gt": 5}}}}]
    got = imported(project.write("traces.json", [WORDLESS | {"expectedToolCalls": calls}]))
    assert got.suite["graders"][-1] == "actions"
    assert "set-aside" not in got.notes
    assert got.cases["quiet"].actions[0].args == {
        "where": {"total": {"$equals": {"value": {"$gt": 5}}}}
    }


def test_no_keywords_at_all_is_said(project, imported):
    got = imported(project.write("traces.json", [WORDLESS]))
    assert got.cases["quiet"].actions == []
    assert "No trace has keywords" in got.notes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"expectedFinalOutputKeywords": ["a", ""]}, "keyword is empty"),
        ({"expectedToolCalls": [{"args": {}}]}, r"expectedToolCalls\[0\]: 'toolName' is missing"),
        ({"userPrompt": None}, "userPrompt"),
    ],
)
def test_faults_are_named(project, imported, change, message):
    with pytest.raises(BadInput, match=message):
        imported(project.write("traces.json", [REFUND | change]))
