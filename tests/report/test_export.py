import csv
import io
import json

import pytest

KEY = "sk-" + "Ab1" * 10
AGENT = """
    def answer(question, ctx):
        print("chatter")
        if question == "crash":
            raise ValueError("no")
        if question == 2:
            ctx.record(usage={"input_tokens": 3, "output_tokens": 4, "cost": 0.5})
            ctx.record(actions=[{"tool": "pay", "args": {"amount": 2}}])
        return question
"""
CASES = [
    {"id": "right", "input": 2, "expected": 2, "tags": ["a", "b"]},
    {"id": "crash", "input": "crash", "expected": 1},
    {"id": "wrong", "input": {"é": [1]}, "expected": -3, "graders": [{"regex": "x"}]},
    {"id": "acts", "input": 2, "expected": 2, "graders": ["actions"], "actions": [{"tool": "pay"}]},
]


def write_suite(project, cases=CASES, **keys):
    project.write("agent.py", AGENT)
    suite = {"agent": "agent.py:answer", "graders": ["equals"], "cases": cases}
    project.write("goldgate.yaml", suite | keys)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def read_csv(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    return rows_of(path.read_bytes().decode("utf-8-sig"))


def test_both_forms_have_every_trial_and_the_lines_are_a_recording(project):
    write_suite(project, repeats=2)
    results = project.json("run", "--csv", "out/a.csv", "--jsonl", "out/a.jsonl", code=1)
    rows = read_csv(project.root / "out/a.csv")
    lines = [json.loads(line) for line in (project.root / "out/a.jsonl").read_bytes().splitlines()]
    trials = [(t["case"], t["repeat"], t["outcome"]) for t in results["trials"]]
    assert [(r["case"], int(r["repeat"]), r["outcome"]) for r in rows] == trials
    assert [(line["case"], line["repeat"], line["outcome"]) for line in lines] == trials
    assert [line["grades"] for line in lines] == [trial["grades"] for trial in results["trials"]]

    right, crash, wrong, _ = rows[::2]
    wanted = {"tags": "a, b", "output": "2", "tokens": "7", "cost": "0.5", "regex.status": ""}
    assert (wanted | {"equals.status": "pass", "run": results["run"]}).items() <= right.items()
    assert (crash["output"], crash["cost"], crash["equals.score"]) == ("", "", "")
    assert "ValueError" in crash["error"]
    assert (wrong["input"], wrong["expected"]) == ('{"é":[1]}', "-3")
    assert wrong["equals.reason"] == results["trials"][4]["grades"][0]["reason"] != ""
    assert (lines[4]["input"], lines[4]["tokens"], lines[4]["error"]) == ({"é": [1]}, None, None)

    write_suite(project, agent={"recorded": "out/a.jsonl"})
    replayed = project.json("run", code=1)
    assert [(t["case"], t["repeat"], t["outcome"]) for t in replayed["trials"]] == trials
    assert replayed["metrics"] == results["metrics"]


def test_a_grader_that_is_used_twice_has_columns_twice(project):
    graders = [{"equals": {"field": "a"}}, {"equals": {"field": "b"}}]
    case = {"id": "one", "input": {"a": 1, "b": 2}, "expected": {"a": 1, "b": 3}}
    write_suite(project, [case], graders=graders)
    (row,) = rows_of(project.run("run", "--csv", "-", code=1).stdout)
    assert (row["equals.status"], row["equals (2).status"]) == ("pass", "fail")


def test_text_is_no_formula_and_no_secret(project):
    formulas = ["=1+1", " @SUM(A1)", "-2+3", "+1", "\uff1d1"]
    texts = [*formulas, 'a;=1,"b"\nc', "\t=1\x1b[2J", f"key {KEY}", "late-pass-42", "x" * 40_000]
    write_suite(project, [{"id": f"={n}", "input": t, "expected": t} for n, t in enumerate(texts)])
    project.run("run", code=0)
    flags = ["--csv", "a.csv", "--jsonl", "a.jsonl"]
    project.run("report", *flags, env={"NEW_PASSWORD": "late-pass-42"}, code=0)
    rows = read_csv(project.root / "a.csv")
    assert [row["output"] for row in rows] == [
        *(f"'{text}" for text in formulas),
        'a;=1,"b"\nc',
        "\\t=1\\x1b[2J",
        "key [secret: API key]",
        "[secret: NEW_PASSWORD]",
        "x" * 31_997 + "...",
    ]
    assert rows[0]["case"] == "'=0"
    lines = (project.root / "a.jsonl").read_bytes()
    assert KEY.encode() not in lines and b"late-pass-42" not in lines
    outputs = [json.loads(line)["output"] for line in lines.splitlines()]
    assert outputs[:7] + outputs[9:] == texts[:7] + texts[9:]


def test_stdout_holds_the_export_alone_and_the_verdict_stands(project):
    write_suite(project)
    ended = project.run("run", "--csv", "-", code=1)
    assert [row["case"] for row in rows_of(ended.stdout)] == [case["id"] for case in CASES]
    assert "DEPLOY BLOCKED" in ended.stderr
    printed = project.run("regrade", "--jsonl", "-", code=1).stdout
    assert printed.isascii()
    assert [json.loads(line)["input"] for line in printed.splitlines()][2] == {"é": [1]}
    assert not (project.root / "-").exists()


@pytest.mark.parametrize("flags", [["--json"], ["--jsonl", "-"]], ids=["json", "jsonl"])
def test_two_documents_cannot_share_stdout(project, flags):
    write_suite(project)
    ended = project.run("run", "--csv", "-", *flags, code=2)
    assert "would both print to stdout" in ended.stderr
    assert "chatter" not in ended.stderr
