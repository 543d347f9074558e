import pytest

from goldgate.files.spellings import read_seconds
from goldgate.records.errors import BadInput


def incident(name, cause="pool_exhausted", **truth):
    return {
        "incident_id": name,
        "timestamp": "2026-01-17T02:17:00Z",
        "service": "checkout",
        "alert": "5xx",
        "logs": [f"ERROR {cause}"],
        "metrics": {"cpu": 85, "errors": 1e-07},
        "ground_truth": {"root_cause": cause, "fix": "restart", **truth},
    }


DATASET = {"eval_dataset": [incident("INC-1"), incident("INC-2", "disk_full"), incident("007")]}


def test_an_incident_is_carried_over_whole(project, imported):
    record = incident("INC-1", resolution_time_human="45 minutes", owner="ops") | {"severity": 1}
    got = imported(project.write("data.json", {"eval_dataset": [record], "version": 3}))
    case = got.cases["INC-1"]
    assert case.input == {
        k: record[k] for k in ("logs", "metrics", "service", "alert", "timestamp")
    }
    assert case.expected == {"root_cause": "pool_exhausted", "fix": "restart"}
    assert case.human_seconds == 2700
    assert case.metadata == {"severity": 1, "ground_truth": {"owner": "ops"}}
    assert "Not carried over from data.json: version" in got.notes
    assert got.suite["agent"] == "agent.py:triage"
    assert "gate" not in got.suite


def test_the_suite_runs_once_its_agent_exists(project):
    project.write("data.json", DATASET | {"golden_tests": ["INC-2"]})
    shown = project.run("import", "data.json", "--out", "my suite", code=0).stdout
    assert "Next: goldgate run 'my suite/goldgate.yaml'" in shown
    assert not (project.root / "my suite/agent.py").exists()
    agent = "def triage(logs, metrics): return {'root_cause': logs[0].split()[1]}"
    project.write("my suite/agent.py", agent)
    assert project.json("run", "my suite/goldgate.yaml", code=0)["metrics"]["accuracy"] == 1


@pytest.mark.parametrize(
    "key", ["resolution_time_human_seconds", "resolution_time_human", "resolution_time_seconds"]
)
def test_every_spelling_of_the_resolution_time(project, imported, key):
    file = project.write("data.json", {"eval_dataset": [incident("A", **{key: 95})]})
    assert imported(file).cases["A"].human_seconds == 95


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1h 30m", 5400), ("1h30m", 5400), ("2 Hours and 5 mins", 7500), ("1.5 h", 5400),
     ("90", 90), ("12,5", 12.5), ("0:01:35", 95), ("250 ms", 0.25), ("", None),
     ("N/A", None), ("1.209,5", 1209.5), ("1 209.5", 1209.5), ("1,209.5", 1209.5)],
)  # fmt: skip
def test_lengths_of_time(text, seconds):
    assert read_seconds(text, "time") == seconds


@pytest.mark.parametrize("value", ["soon", "30-45 minutes", "1:30", "1,234", "inf", -1, True, [5]])
def test_an_unclear_time_is_refused(value):
    with pytest.raises(BadInput, match="not a length of time"):
        read_seconds(value, "time")


def test_golden_tests_in_every_shape(project, imported):
    tests = [
        "007",
        {"id": "g1", "incident": "INC-1", "reason": "revenue", "must_pass": True},
        {"id": "g2", "incident": "INC-2", "reason": "flaky", "must_pass": False},
        {"id": "g3", "incident": incident("INC-9"), "reason": "new"},
        {"id": "INC-1", "incident": "The pool ran dry", "reason": "common"},
    ]
    cases = imported(project.write("data.json", DATASET | {"golden_tests": tests})).cases
    golden = {name: case.golden for name, case in cases.items()}
    assert golden == {"INC-1": "revenue; common", "INC-2": False, "007": True, "INC-9": "new"}
    assert cases["INC-2"].metadata["golden_tests"][0]["reason"] == "flaky"


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("must.json", ["data.json", "--golden", "must.json"]),
        ("must.json", ["data.json", "must.json"]),
        ("must.json", ["must.json", "data.json"]),
        ("golden_tests.json", ["data.json"]),
    ],
)
@pytest.mark.parametrize("content", [["INC-2"], {"golden_tests": [{"id": "INC-2"}]}])
def test_golden_tests_in_another_file(project, imported, name, args, content):
    project.write("data.json", DATASET)
    project.write(name, content)
    assert [case.id for case in imported(*args).cases.values() if case.golden] == ["INC-2"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATASET | {"golden_tests": ["INC-22"]}, r"(?s)golden_tests\[0\].*Did you mean 'INC-2'"),
        (DATASET | {"golden_tests": [{"id": "INC-1", "incident": "INC-8"}]}, "id 'INC-8'"),
        (DATASET | {"golden_tests": [{"incident": incident("INC-2")}]}, "already an incident"),
        (DATASET | {"golden_tests": [{"id": "007", "must_pass": "maybe"}]}, "must_pass"),
        ({"eval_dataset": [incident("A"), incident("A")]}, r"eval_dataset\[1\].*used twice"),
        ({"eval_dataset": [incident("A", "")]}, "no ground_truth.root_cause"),
        ({"eval_dataset": [incident("A", resolution_time_human="?")]}, "ground_truth.resolution"),
        ({"eval_dataset": []}, "no cases"),
        ({"golden_tests": ["A"]}, "--golden"),
    ],
)
def test_faults_are_named_and_nothing_is_written(project, imported, data, message):
    with pytest.raises(BadInput, match=message) as caught:
        imported(project.write("data.json", data))
    assert caught.value.file.endswith("data.json")
    assert not (project.root / "out").exists()
