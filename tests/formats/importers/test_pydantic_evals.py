import json

import pytest

from goldgate.records.errors import BadInput


@pytest.fixture
def folder(peers):
    return peers / "pydantic-evals" / "written"


def outcomes(run):
    return {trial.case: trial.outcome for trial in run.trials}


@pytest.mark.parametrize("name", ["checks.yaml", "shapes.yaml", "shapes.json"])
def test_each_evaluator_means_what_it_does_in_pydantic_evals(imported, graded, folder, name):
    theirs = json.loads((folder / "verdicts.json").read_text())[name]
    run = graded(imported(folder / name), lambda given: given)
    assert outcomes(run) == {case: "pass" if passed else "fail" for case, passed in theirs.items()}


def test_a_duration_of_the_whole_data_set_is_each_cases_budget(imported, folder):
    cases = imported(folder / "checks.yaml").cases.values()
    assert all(case.graders[0] == {"budget": {"seconds": 90}} for case in cases)


@pytest.mark.parametrize("name", ["support.yaml", "support.json"])
def test_a_case_that_lost_an_evaluator_or_has_none_cannot_pass(imported, graded, folder, name):
    suite = imported(folder / name)
    assert suite.summary["format"] == "pydantic_evals"
    assert suite.cases["plain"].metadata == {"level": "easy"}
    assert outcomes(graded(suite, lambda given: given)) == {
        "plain": "pass",
        "judged": "ungraded",
        "Case 3": "ungraded",
        "open": "ungraded",
    }
    assert suite.left["the evaluator Polite"]["where"] == [f"{name}, cases[2].evaluators[0]"]
    assert "the report evaluator ConfusionMatrixEvaluator" in suite.left
    assert "Is kind" in suite.cases["judged"].graders[1]["unchecked"]


def test_with_no_evaluators_equals_is_assumed_and_unknown_keys_are_listed(
    project, imported, graded
):
    case = {"inputs": "a", "expected_output": "a"}
    suite = imported(project.write("a.json", {"cases": [case, case | {"evaluator": 1}], "new": 1}))
    assert "`equals` is assumed" in suite.notes
    assert {"`evaluator`", "`new`"} == suite.left.keys()
    assert outcomes(graded(suite, lambda given: given)) == {"Case 1": "pass", "Case 2": "ungraded"}


def test_a_malformed_evaluator_is_refused_with_its_line(project, imported):
    path = project.write("a.yaml", "cases:\n- inputs: a\n  evaluators:\n  - {A: 1, B: 2}\n")
    with pytest.raises(BadInput, match=r"line 4, cases\[0\].evaluators\[0\]: .* not an evaluator"):
        imported(path)


def test_an_expected_output_is_never_taken_for_a_function_to_call(project, imported, graded):
    cases = [{"inputs": "a", "expected_output": {"python": "os:abort"}}]
    suite = imported(project.write("a.json", {"cases": cases, "evaluators": ["EqualsExpected"]}))
    assert suite.cases["Case 1"].reference is None
    assert outcomes(graded(suite, lambda given: given)) == {"Case 1": "ungraded"}


def test_unquoted_numbers_are_read_as_pyyaml_does(project, imported):
    text = "cases:\n- {inputs: [1.10, 1.0e+22, 1e3], expected_output: 1.5e3}\n"
    case = imported(project.write("a.yaml", text)).cases["Case 1"]
    assert (case.input, case.expected) == ([1.1, 1e22, "1e3"], "1.5e3")


def test_an_expected_answer_that_would_count_as_an_escalation_is_listed(project, imported):
    cases = [{"inputs": n, "expected_output": {"escalate": bool(n)}} for n in (0, 1)]
    [left] = imported(project.write("a.json", {"cases": cases})).left.values()
    assert (left["where"], "`escalate`" in left["what"]) == (["a.json, cases[1]"], True)
