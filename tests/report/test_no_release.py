"""A partial run may exit 0, but no output calls it a release verdict."""

import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest

import goldgate

# What Jenkins's junit-10.xsd allows on each element that we write.
COUNTS = {"name", "tests", "failures", "errors", "time"}
ALLOWED = {
    "testsuites": COUNTS,
    "testsuite": COUNTS | {"skipped", "timestamp"},
    "testcase": {"name", "classname", "time"},
    "properties": set(),
    "property": {"name", "value"},
    **{name: {"message", "type"} for name in ("failure", "error", "skipped")},
}


@pytest.fixture
def suite(project):
    project.write("agent.py", "def answer(text):\n    return 'a'\ndef other(text):\n    return 'b'")
    cases = [
        {"id": "one", "input": "x", "expected": "a", "tags": ["easy"], "golden": True},
        {"id": "two", "input": "y", "expected": "b"},
    ]
    settings = {"agent": "agent.py:answer", "graders": ["equals"], "repeats": 2, "cases": cases}
    project.write("goldgate.yaml", settings | {"gate": {"min": {"accuracy": 0.5}}})
    return project


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--tag", "easy"], "only tag easy ran"),
        (["--case", "one"], "only case one ran"),
        (["--golden-only", "--tag", "easy"], "only tag easy ran"),
        (["--repeats", "1"], "fewer than the suite's 2 repeats ran"),
        (["--shard", "1/2"], "this is shard 1/2"),
        (["--no-gate"], "measured only"),
    ],
)
def test_no_output_calls_a_partial_run_a_release(suite, flags, why):
    files = ["--markdown", "r.md", "--junit", "r.xml", "--html", "r.html"]
    verdict = suite.json("run", *flags, *files, code=0)["verdict"]
    assert (verdict["decision"], verdict["gated"]) == ("none", False)
    assert verdict["not_a_release"] == [why]
    texts = [(suite.root / name).read_text() for name in files[1::2]]
    for text in (*texts, suite.run("report").stdout):
        assert "verdict on deploying" in text and "DEPLOY" not in text and "✅" not in text
    for element in ElementTree.parse(suite.root / "r.xml").iter():
        assert element.attrib.keys() <= ALLOWED[element.tag]


def test_a_partial_run_still_fails_its_checks(suite):
    said = suite.run("run", "--case", "two", code=1).stdout
    assert "CHECKS FAILED" in said and "DEPLOY" not in said
    assert suite.json("report", "--history")["runs"][0]["decision"] == "failed"


@pytest.mark.parametrize("options", [{}, {"golden_only": True}, {"repeats": 3}])
def test_these_stay_gates(suite, options):
    run = goldgate.load(suite.root / "goldgate.yaml").run(**options)
    assert (run.verdict.decision, run.verdict.gated) == ("pass", True)


def test_assert_passed_refuses_a_partial_run(suite):
    run = goldgate.load(suite.root / "goldgate.yaml").run(tags=["easy"])
    with pytest.raises(AssertionError, match="only tag easy ran"):
        run.assert_passed()


def test_a_regrade_of_too_few_repeats_is_no_release(suite):
    suite.run("run", code=0)
    file = suite.root / "goldgate.yaml"
    file.write_text(file.read_text().replace('"repeats": 2', '"repeats": 5'))
    reasons = suite.json("regrade")["verdict"]["not_a_release"]
    assert "fewer than the suite's 5 repeats ran" in reasons


def test_a_partial_run_that_was_stored_as_a_pass_is_no_release(suite):
    suite.run("run", "--tag", "easy", code=0)
    (file,) = (suite.root / ".goldgate").glob("*.db")
    with closing(sqlite3.connect(file)) as database, database:
        results = json.loads(database.execute("SELECT results FROM runs").fetchone()[0])
        results["verdict"] = {"decision": "pass", "checks": [], "gated": True}
        database.execute("UPDATE runs SET results = ?", [json.dumps(results)])
    assert suite.json("report")["verdict"]["decision"] == "none"
    assert suite.json("evidence")["manifest"]["gated"] is False


def test_a_sweep_s_variant_is_not_taken_for_the_release(suite):
    suite.run("sweep", "--agent", "agent.py:other", code=0)
    variant, own = (row["run"] for row in suite.json("report", "--list")["runs"])
    assert "variant" in suite.json("report", variant)["verdict"]["not_a_release"][0]
    assert suite.json("baseline", "--from-store")["runs"] == [own]


def test_part_of_a_recording_is_no_release(project):
    traces = [{"case": "a", "output": output} for output in ("right", "wrong")]
    recorded = project.write("t.jsonl", "".join(f"{json.dumps(trace)}\n" for trace in traces))
    cases = [{"id": "a", "expected": "right"}]
    suite = goldgate.Suite(agent={"recorded": str(recorded)}, graders=["equals"], cases=cases)
    store = project.root / "store"
    assert suite.run(store=store, repeats=1).verdict.decision == "none"
    assert suite.regrade(store=store).verdict.decision == "none"
    assert suite.run(store=store, repeats=2).verdict.gated


def test_a_partial_run_is_not_verified(suite):
    said = suite.run("verify", "--tag", "easy", code=0).stdout
    assert "NOT GATED" in said and "only tag easy ran" in said and "VERIFIED" not in said


def test_the_runs_page_keeps_the_last_release_verdict_as_its_banner(suite):
    from goldgate.store.runs import Store
    from goldgate.web.runs import _latest_release

    loaded = goldgate.load(suite.root / "goldgate.yaml")
    with closing((store := Store(None, suite.root)).database):
        loaded.run(tags=["easy"])
        assert _latest_release(store.runs()) is None
        whole = loaded.run()
        loaded.run(repeats=1)
        assert _latest_release(store.runs())["run"] == whole.id
