import json

import pytest

from goldgate.files.documents import read_document
from goldgate.records.errors import BadInput

RIGHT = {"type": "contains", "value": "hi"}


@pytest.fixture
def folder(peers):
    return peers / "promptfoo"


@pytest.fixture
def config(project, imported):
    def run(*tests, **keys):
        keys = {"prompts": ["{{answer}}"], "providers": ["echo"], "tests": list(tests)} | keys
        return imported(project.write("project/config.json", keys))

    return run


def written(folder, name):
    return json.loads((folder / "written" / name).read_text())


def echo(answer):
    return answer


def test_each_assertion_means_what_it_does_in_promptfoo(imported, graded, folder):
    suite = imported(folder / "checks.yaml")
    kinds = read_document(folder / "checks.yaml").data["defaultTest"]["assert"]
    theirs = dict(zip(suite.cases, written(folder, "checks.json"), strict=True))
    assert "unchecked" not in suite.text
    for trial in graded(suite, echo).trials:
        ours = []
        for grade in trial.grades:
            passed = grade.status == "pass" and (grade.grader != "no-code-fence" or ours[-1])
            ours[len(ours) - (grade.grader == "no-code-fence") :] = [passed]
        pairs = zip(kinds, ours, theirs[trial.case], strict=True)
        differing = [kind for kind, passed, letter in pairs if passed != (letter == "P")]
        assert not differing, suite.cases[trial.case].input


def test_a_configuration_with_files_and_scenarios_grades_as_promptfoo_does(
    imported, graded, folder
):
    suite = imported(folder / "promptfooconfig.yaml")
    trials = graded(suite, echo).trials
    ours = [[suite.cases[trial.case].input["answer"], trial.outcome == "pass"] for trial in trials]
    assert sorted(ours) == sorted(written(folder, "verdicts.json"))
    assert suite.cases["zeros"].metadata == {"topic": "numbers"}
    assert suite.cases["plain"].expected == "Oslo"


def test_a_lost_check_is_listed_everywhere_and_blocks_a_pass(project, folder):
    said = project.run("import", folder / "matrix.yaml", "--out", "out", code=0).stdout
    place = "matrix.yaml, tests[1].assert[0]"
    assert "the assertion javascript: no code is run" in said
    assert place in said
    listed = read_document(project.root / "out/not-imported.yaml").data
    assert listed[0]["where"] == [place]
    assert listed == project.json("import", folder / "matrix.yaml", "--out", "out")["not_imported"]
    assert "agent.py" in project.run("run", "out/goldgate.yaml", code=2).stderr
    project.write("out/agent.py", "def answer(word): return word")
    trials = project.json("run", "out/goldgate.yaml", code=3)["trials"]
    assert sorted(trial["outcome"] for trial in trials) == ["pass", "ungraded"]


LOST = {
    "judge": {"assert": [RIGHT, {"type": "llm-rubric", "value": "Is kind"}]},
    "new type": {"assert": [RIGHT, {"type": "novel"}]},
    "nothing": {},
    "typo": {"assert": [RIGHT], "asserts": [RIGHT]},
    "threshold": {"assert": [RIGHT, RIGHT], "threshold": 0.5},
    "set": {"assert": [{"type": "assert-set", "threshold": 0.5, "assert": [RIGHT, RIGHT]}]},
    "transform": {"assert": [RIGHT | {"transform": "output.trim()"}]},
    "test transform": {"assert": [RIGHT], "options": {"transform": "output.trim()"}},
    "scoring": {"assert": [RIGHT], "assertScoringFunction": "file://score.js"},
    "filter": {"assert": [RIGHT | {"value": "{{ answer | lower }}"}]},
    "environment": {"assert": [RIGHT], "vars": {"answer": "hi {{ env.HOME }}"}},
    "script": {"assert": [RIGHT], "vars": {"answer": "hi", "b": "file://make.py"}},
    "outside": {"assert": [RIGHT], "vars": {"answer": "hi", "b": "file://../private.txt"}},
    "remote ref": {"assert": [{"$ref": "other.yaml#/a"}]},
    "format": {"assert": [{"type": "is-json", "value": {"type": "array", "format": "x"}}]},
    "not json": {"assert": [{"type": "not-is-json"}]},
} | {
    pattern: {"assert": [{"type": "regex", "value": pattern}]}
    for pattern in (r"\Ahi", r"\p{L}", "(?i)hi", "h{,2}i", "h++i", "[^]i", r"(h)\1?", "(", r"[\S]")
}


def test_no_case_that_lost_something_passes(project, config, graded):
    project.write("private.txt", "not for the suite")
    tests = [{"description": name, "vars": {"answer": "hi"}} | test for name, test in LOST.items()]
    whole = {"description": "whole", "vars": {"answer": "hi"}, "assert": [RIGHT]}
    suite = config(*tests, whole)
    outcomes = {trial.case: trial.outcome for trial in graded(suite, echo).trials}
    assert outcomes == dict.fromkeys(LOST, "ungraded") | {"whole": "pass"}
    places = " ".join(place for e in suite.summary["not_imported"] for place in e["where"])
    assert [f"tests[{n}]" in places for n in range(len(tests) + 1)] == [True] * len(tests) + [False]
    assert "not for the suite" not in suite.text


@pytest.mark.parametrize(
    "reference", ["file://make.py:tests", "https://example.com/a.csv", "../a.csv", "link.csv"]
)
def test_tests_that_are_not_read_leave_a_case_that_cannot_pass(project, config, graded, reference):
    project.write("project/make.py", "open('ran', 'w')")
    (project.root / "project/link.csv").symlink_to(project.write("a.csv", "answer\nhi\n"))
    suite = config({"vars": {"answer": "hi"}, "assert": [RIGHT]}, reference)
    assert suite.left[f"the tests in {reference}"]["where"] == ["config.json, tests[1]"]
    assert graded(suite, lambda given: "hi").verdict.decision == "inconclusive"
    assert not list(project.root.rglob("ran"))


def test_keys_are_not_copied(config, graded):
    key, shaped = "made-up-Key-0452", "sk-" + "A1" * 12
    suite = config(
        {"vars": {"answer": f"hi {key}"}, "assert": [RIGHT]},
        {"vars": {"answer": "hi"}, "assert": [{"type": "not-icontains", "value": shaped}]},
        providers=[{"id": "https://example.com/?key=in-the-URL", "config": {"apiKey": key}}],
        env={"SERVICE_PASSWORD": "in-the-env"},
    )
    for secret in (key, shaped, shaped.lower(), "in-the-URL", "in-the-env"):
        assert secret not in suite.text
    assert "`env`" in suite.left
    assert {trial.outcome for trial in graded(suite, echo).trials} == {"ungraded"}


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("file://absent.csv", r"config.json, line 1, tests\[0\]: no file matches"),
        ({"assert": {"type": "equals"}}, r"tests\[0\].assert: expected a list"),
        ({"vars": {str(n): list("abcdefghij") for n in range(9)}}, "GOLDGATE_MAX_YAML_NODES"),
    ],
    ids=["file", "shape", "expansion"],
)
def test_bad_configurations(config, test, message):
    with pytest.raises(BadInput, match=message):
        config(test)


def test_results_score_as_in_promptfoo_for_each_prompt_and_provider(imported, graded, folder):
    suite, theirs = imported(folder / "written/results.json"), written(folder, "results.json")
    run, stats = graded(suite), theirs["results"]["stats"]
    counts = [stats["successes"], stats["failures"], stats["errors"]]
    assert min(counts) > 0
    shares = [run.metrics[name] for name in ("accuracy", "false_positive_rate", "error_rate")]
    assert shares == [number / sum(counts) for number in counts]
    assert (len(suite.cases), run.metrics["trials"]) == (8, 16)
    for column in theirs["results"]["prompts"]:
        tags = (f"prompt:{column['label']}", f"provider:{column['provider']}")
        passed = [t for t in run.trials if suite.cases[t.case].tags == tags and t.outcome == "pass"]
        assert len(passed) == column["metrics"]["testPassCount"]
    trace = next(t for t in suite.traces if t.case == "greeting/say/moody")
    assert (trace.output, trace.usage.total_tokens, trace.usage.cost) == ("hello", 6, 0.002)


@pytest.mark.parametrize("name", ["gaps.json", "gaps.jsonl"])
def test_results_with_no_real_verdict_are_ungraded(imported, graded, folder, name):
    run = graded(imported(folder / "written" / name))
    assert {trial.case: trial.outcome for trial in run.trials} == {
        "unasserted": "ungraded",
        "twin": "pass",
        "twin-2": "fail",
        "dead judge": "ungraded",
    }


def test_results_that_were_cut_short_do_not_pass(project, imported, graded, folder):
    results = written(folder, "results.json")
    rows = results["results"]["results"]
    rows[:] = [r for r in rows if r["success"] and (r["testIdx"], r["promptIdx"]) < (1, 3)]
    run = graded(imported(project.write("cut.json", results)))
    assert run.verdict.decision == "inconclusive"
    ungraded = {trial.case for trial in run.trials if trial.outcome == "ungraded"}
    assert ungraded == {"greeting/say/moody", "tests not run"}


def test_a_test_that_is_missing_between_others_is_ungraded(project, imported, graded, folder):
    results = written(folder, "gaps.json")
    results["config"]["tests"] = "file://tests.csv"
    rows = results["results"]["results"]
    rows[:] = [row for row in rows if row["testIdx"] == 1]
    run = graded(imported(project.write("holed.json", results)))
    assert {t.case: t.outcome for t in run.trials} == {"twin": "pass", "tests not run": "ungraded"}


def test_the_results_of_two_runs_do_not_overwrite_each_other(project, imported, folder):
    lines = (folder / "written/gaps.jsonl").read_text()
    with pytest.raises(BadInput, match="line 5: test 0 has a second result"):
        imported(project.write("both.jsonl", lines * 2))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tests.csv", "question,__expected\nWhere?,contains: Leeds"),
        ("tests.csv", "question,__EXPECTED,__Metadata:Topic\nWhere?,contains: Leeds,maps"),
        ("tests.csv", 'question,__expected1,__metadata:tags[]\nWhere?,contains:Leeds,"a, b"'),
        ("tests.jsonl", '{"question": "Where?", "__expected": "contains: Leeds"}'),
        ("tests.yaml", "- {vars: {question: 'Where?'}, assert: [{type: contains, value: Leeds}]}"),
    ],
)
def test_a_file_of_tests_alone(project, imported, graded, name, content):
    got = imported(project.write(name, content))
    assert got.summary["format"] == "promptfoo"
    assert graded(got, lambda question: "In Leeds").metrics["accuracy"] == 1
    assert graded(got, lambda question: "In York").metrics["accuracy"] == 0


def test_assertions_are_never_taken_for_answers(project, imported):
    file = project.write("tests.csv", "q,__expected\nWhere?,contains: Leeds")
    with pytest.raises(BadInput, match="promptfoo's assertions"):
        imported(file, "--question-column", "q")
