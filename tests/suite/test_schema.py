import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from goldgate.core.values import encode
from goldgate.files.documents import read_document
from goldgate.suite.schema import cases_schema, suite_schema

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def suites():
    return Draft202012Validator(suite_schema())


@pytest.mark.parametrize("kind", ["suite", "cases"])
def test_the_published_schema_is_current(project, kind):
    printed = project.json("schema", kind, code=0)
    Draft202012Validator.check_schema(printed)
    file = f"schemas/{kind}.schema.json"
    assert json.loads((ROOT / file).read_text()) == printed, f"goldgate schema {kind} > {file}"


@pytest.mark.parametrize(
    "suite",
    [
        {"agent": "a.py:f", "cases": "c.yaml", "gate": {"min": {"accuracy": 0.8}}},
        {"agent": {"command": ["./agent"]}, "cases": ["*.csv", {"input": 1, "tags": "edge"}]},
        {"agent": {"http": "http://localhost:1", "answer": "reply"}},
        {"agent": {"recorded": "t.jsonl"}, "graders": ["label"]},
        {"graders": [{"equals": None}, {"equals": {"field": "x"}}, {"python": "c.py:f"}]},
    ],
)
def test_good_suites(suites, suite):
    suites.validate(suite)


@pytest.mark.parametrize(
    "suite",
    [
        {"agnet": "a.py:f"},
        {"agent": "a.py"},
        {"agent": {"htp": "x"}},
        {"repeats": 0},
        {"gate": {"min": {"accuracy": "high"}}},
        {"cases": [{"id": "a", "expcted": 1}]},
        {"graders": ["equal"]},
        {"graders": ["python"]},
        {"graders": [{"equals": {"feild": "x"}}]},
        {"graders": [{"equals": None, "label": None}]},
    ],
)
def test_bad_suites(suites, suite):
    assert not suites.is_valid(suite)


def test_case_files():
    files = Draft202012Validator(cases_schema())
    files.validate([{"id": 7, "golden": "why", "actions": [{"tool": "t"}], "graders": ["equals"]}])
    files.validate({"$schema": "s.json", "cases": [{"input": "x"}]})
    for bad in ([], {"id": "a"}, [{"escalate": "maybe"}], [{"graders": ["x"]}], [{"inpt": 1}]):
        assert not files.is_valid(bad)


def test_the_bundled_suites_fit(suites):
    paths = list((ROOT / "src").rglob("goldgate.yaml"))
    assert paths
    for path in paths:
        suites.validate(json.loads(encode(read_document(path).data)))


def test_null_comes_last_with_any_version_of_msgspec():
    assert '"anyOf": [{"type": "null"},' not in json.dumps(suite_schema())
