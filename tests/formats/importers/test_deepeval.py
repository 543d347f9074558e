import json

import pytest

from goldgate.records.errors import BadInput


@pytest.fixture
def folder(peers):
    return peers / "deepeval" / "written"


@pytest.mark.parametrize("name", ["goldens", "answered", "simulated", "held"])
def test_the_three_forms_give_one_suite(imported, folder, name):
    first, *others = [imported(folder / f"{name}.{k}", out=k) for k in ("json", "jsonl", "csv")]
    for suite in (first, *others):
        for case in suite.cases.values():  # each ends in its place in the file
            case.graders = [str(grader).partition(f"({name}.")[0] for grader in case.graders]
    for other in others:
        assert other.summary["format"] == "deepeval"
        assert (other.cases, other.traces) == (first.cases, first.traces)


def test_recorded_outputs_score_as_under_its_exact_match(imported, graded, folder):
    suite = imported(folder / "answered.csv")
    passed = {trial.case: trial.outcome == "pass" for trial in graded(suite).trials}
    assert passed == json.loads((folder / "verdicts.json").read_text())
    assert suite.traces[2].actions[0].result == "ok"
    assert suite.left["`retrieval_context`"]["where"] == ["answered.csv, line 2"]


@pytest.mark.parametrize(("order", "outcome"), [("A1", "pass"), ("B2", "fail")])
def test_goldens_grade_a_live_agent(imported, graded, folder, order, outcome):
    def agent(question, ctx):
        if question.startswith("Refund"):
            ctx.record(actions=[{"tool": "refund", "args": {"order": order}}])
        return {"C": "Paris", "W": "42"}.get(question[0], "Done")

    suite = imported(folder / "goldens.jsonl")
    found = {trial.case: trial.outcome for trial in graded(suite, agent).trials}
    assert [found[case] for case in suite.cases] == ["pass", "pass", outcome, "ungraded"]
    assert suite.cases["capital"].metadata["context"][1] == "Its capital is Paris."


def test_conversations(project, imported, graded, folder):
    suite = imported(folder / "simulated.json")
    case = suite.cases["return"]
    assert (case.turns, case.user.persona) == (("Hello",), "Terse.")
    assert "The order is refunded." in case.graders[0]["unchecked"]
    project.write("out/agent.py", "def answer(message): return message")
    assert "`user" in project.run("run", "out/goldgate.yaml", code=2).stderr
    held = imported(folder / "held.json", out="held")
    assert (held.traces[0].output, held.traces[0].actions[0].args) == ("Done", {"order": "A1"})
    assert graded(held).verdict.decision == "inconclusive"


def test_a_missing_output_or_a_lost_expectation_is_no_pass(project, imported, graded, folder):
    goldens = json.loads((folder / "answered.json").read_text())
    goldens[0]["actual_output"] = None
    goldens[1]["expectations"] = {"must": ["Shows its work"]}
    run = graded(imported(project.write("a.json", goldens)))
    assert {t.case: t.outcome for t in run.trials} == {
        "capital": "ungraded",
        "sum": "ungraded",
        "refund": "pass",
    }


def test_a_damaged_cell_is_refused_with_its_line(project, imported):
    path = project.write("a.csv", "input,expected_output,expected_tools\na,b,[{\n")
    with pytest.raises(BadInput, match="line 2, expected_tools: this is not valid JSON"):
        imported(path)


def test_a_table_with_verdicts_is_still_one_of_answers(project, imported):
    path = project.write("a.csv", "input,expected_output,retrieval_context,passed\na,b,c,yes\n")
    assert imported(path).summary["format"] == "answers"


def test_headers_that_were_retyped_in_a_spreadsheet(project, imported, folder):
    header, rows = (folder / "answered.csv").read_text().split("\n", 1)
    retyped = imported(project.write("a.csv", f"{header.replace('_', ' ').title()}\n{rows}"))
    assert retyped.cases == imported(folder / "answered.csv", out="b").cases


@pytest.mark.parametrize(("named", "outcome"), [(None, "pass"), ({"order": "A1"}, "fail")])
def test_a_tool_that_is_expected_by_name_alone_takes_any_argument(
    project, imported, graded, named, outcome
):
    golden = {
        "input": "Refund A1",
        "expected_output": "Done",
        "actual_output": "Done",
        "expected_tools": [{"name": "refund", "input_parameters": named}],
        "tools_called": [{"name": "refund", "input_parameters": {"order": "A1", "to": "X"}}],
    }
    suite = imported(project.write("goldens.json", json.dumps([golden])))
    assert [trial.outcome for trial in graded(suite).trials] == [outcome]


def test_turns_and_calls_as_json_text(project, imported):
    answer = {"role": "assistant", "content": "Done", "tools_called": '[{"name": "refund"}]'}
    turns = json.dumps([{"role": "user", "content": "Hello"}, answer])
    golden = {"scenario": "A refund", "turns": turns, "expected_outcome": "Refunded"}
    (trace,) = imported(project.write("goldens.json", [golden])).traces
    assert (trace.output, [action.tool for action in trace.actions]) == ("Done", ["refund"])


def test_a_turn_of_an_unknown_role_is_refused(project, imported):
    turns = [{"role": "User", "content": "Hello"}]
    golden = {"scenario": "A refund", "turns": turns, "expected_outcome": "Refunded"}
    with pytest.raises(BadInput, match="role"):
        imported(project.write("goldens.json", [golden]))
