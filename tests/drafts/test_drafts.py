import asyncio
import json

import pytest
from click.testing import CliRunner
from vendor import Says, said

import goldgate
from goldgate.drafts.command import command
from goldgate.drafts.drafts import accept_drafts, draft_cases
from goldgate.records.errors import BadInput
from goldgate.records.models import ModelSettings
from goldgate.records.results import Selection
from goldgate.suite.config import SuiteConfig

CASES = "# ours\n- id: v\n  input: Which version?  # why\n  expected: 1.10\n  golden: true\n"


@pytest.fixture
def suite(project, vendor, monkeypatch):
    def reply(body):
        edge = "edge cases" in said(body)
        text = "Which was the first?" if edge else "What version is it?"
        return {"drafts": [{"input": text, "expected": "0.1", "graders": ["x.py:f"]}]}

    vendor.reply = reply
    monkeypatch.chdir(project.root)
    project.write("our.cases.yaml", CASES)
    return project.write("goldgate.yaml", "cases: '*.*.yaml'\ngraders: [equals]\n")


def drafted(suite, vendor, **options):
    model = ModelSettings(model="openai/m", base_url=vendor.url)
    return asyncio.run(
        draft_cases(SuiteConfig.read(suite), model, selection=Selection(), **options)
    )


def test_a_draft_counts_only_once_accepted(suite, vendor):
    made = CliRunner().invoke(command, ["--model", "openai/m", "--base-url", vendor.url, "--json"])
    paraphrase, edge = json.loads(made.stdout)["drafts"]
    assert (paraphrase["expected"], edge["expected"]) == ("1.10", "0.1")
    assert suite.with_name("goldgate.drafts.yaml") in suite.parent.glob("*.*.yaml")
    assert [case.id for case in goldgate.load(suite).cases] == ["v"]

    moved = CliRunner().invoke(command, ["--accept", paraphrase["id"]])
    assert moved.stdout == f"Moved {paraphrase['id']} to our.cases.yaml.\n"
    text = suite.with_name("our.cases.yaml").read_text()
    assert text.startswith(CASES) and text.count("expected: 1.10\n") == 2
    _, case = goldgate.load(suite).cases
    assert (case.tags, case.golden, case.graders) == (("model-labelled",), False, ())
    assert case.metadata == {"drafted": {"model": "openai/m", "source": "v", "kind": "paraphrase"}}
    with pytest.raises(BadInput, match="there is no draft"):
        accept_drafts(SuiteConfig.read(suite), [paraphrase["id"]])
    again = drafted(suite, vendor)
    assert not [entry for entry in again.drafts if entry["input"] == edge["input"]]
    assert "repeating" in again.warnings[0]


def test_naming_the_drafts_as_cases_is_refused(suite, vendor):
    drafted(suite, vendor)
    suite.write_text("cases: goldgate.drafts.yaml\ngraders: [equals]\n")
    with pytest.raises(BadInput, match="no run counts"):
        SuiteConfig.read(suite).cases()


def test_a_tables_drafts_join_the_suites_own_list(suite, vendor, project):
    project.write("table.csv", "id,input,expected\nv,Which version?,one\n")
    suite.write_text("cases:\n  - table.csv\ngraders: [equals]\n")
    ids = [entry["id"] for entry in drafted(suite, vendor).drafts]
    with pytest.raises(BadInput, match="no case file of the suite"):
        accept_drafts(SuiteConfig.read(suite), ids, suite.with_name("our.cases.yaml"))
    accept_drafts(SuiteConfig.read(suite), ids)
    assert [case.id for case in goldgate.load(suite).cases] == ["v", *ids]


@pytest.mark.parametrize(
    "reply",
    [
        "Sure! Here you go.",
        {"drafts": []},
        {"drafts": [{"input": "New?"}]},
        {"drafts": [{"input": {"other": "form"}, "expected": "x"}]},
        {"drafts": [{"input": "New?", "expected": {"python": "os:abort"}}]},
        Says('{"drafts": [{"input": "New?", "expected": "x"}]}', stop="length"),
    ],
)
def test_an_unusable_reply_makes_no_draft(suite, vendor, reply):
    vendor.reply = reply
    result = drafted(suite, vendor, kinds=("edge",))
    assert (result.drafts, len(result.failures)) == ([], 1)
    assert not suite.with_name("goldgate.drafts.yaml").exists()
