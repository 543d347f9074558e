"""A report never outlives its run, and never takes the place of someone else's file."""

import json
import signal
import time
from xml.etree import ElementTree

import pytest

from goldgate.cli.own_files import may_replace
from goldgate.report.no_verdict import no_verdict_report

REPORTS = {"junit": "r.xml", "markdown": "r.md", "html": "r.html"}
FILES = REPORTS | {"csv": "r.csv", "jsonl": "r.jsonl"}
FLAGS = [f"--{flag}={name}" for flag, name in FILES.items()]
AGENT = """
    import os, time

    def answer(text):
        open("called", "w").close()
        time.sleep(60 if os.environ.get("HANG") else 0)
        return text
"""


@pytest.fixture
def suite(project):
    project.write("agent.py", AGENT)
    cases = [{"id": "a", "input": "x", "expected": "x"}]
    project.write(
        "goldgate.yaml", {"agent": "agent.py:answer", "graders": ["equals"], "cases": cases}
    )
    return project


@pytest.fixture
def green(suite):
    suite.run("run", *FLAGS, code=0)
    (suite.root / "called").unlink()
    return suite


def assert_reports_say(project, words):
    for name in REPORTS.values():
        text = (project.root / name).read_text()
        assert words in text and "ALLOWED" not in text
    assert ElementTree.parse(project.root / "r.xml").getroot().get("errors") == "1"


def test_each_error_replaces_the_reports(green):
    export = (green.root / "r.jsonl").read_text()
    for words, code, said in [
        ("run --tag nothing", 2, "nothing"),
        ("run --no-such-flag", 2, "--no-such-flag"),
        ("merge gone.json", 2, "gone.json"),
        ("report gone.yaml", 2, "no such suite file"),
        ("run --dry-run", 0, "dry run"),
    ]:
        green.run(*words.split(), *FLAGS, code=code)
        assert_reports_say(green, said)
    assert (green.root / "r.jsonl").read_text() == export  # it may be the only copy of its trials
    green.run("report", *FLAGS, code=0)
    assert "DEPLOY ALLOWED" in (green.root / "r.md").read_text()


@pytest.mark.parametrize(
    ("number", "said"), [(signal.SIGTERM, "interrupted"), (signal.SIGKILL, "killed")]
)
def test_a_signal_leaves_no_green_report(green, number, said):
    with green.start("run", "--json", *FLAGS, env={"HANG": "1"}) as process:
        while not (green.root / "called").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        printed, _ = process.communicate(timeout=60)
    assert_reports_say(green, said)
    if number == signal.SIGTERM:
        assert json.loads(printed)["exit_code"] == 130


def test_a_file_that_goldgate_did_not_write_is_kept(suite):
    prompt = suite.write("prompt.md", "## Rules\nBe brief.\n")
    refusal = suite.run("run", "--markdown", "prompt.md", "--junit", "r.xml", code=2).stderr
    assert "would overwrite" in refusal and "delete this one" in refusal
    assert "would overwrite" in (suite.root / "r.xml").read_text()
    suite.run("run", "gone.yaml", "--markdown", "prompt.md", code=2)
    assert prompt.read_text() == "## Rules\nBe brief.\n"
    assert not (suite.root / "called").exists()


def test_each_flag_replaces_only_its_own_kind(green):
    others = [
        green.write("other.xml", '<?xml version="1.0"?>\n<testsuites name="a">\n</testsuites>'),
        green.write("other.html", "<!doctype html><title>On goldgate</title>"),
        green.write("other.csv", '"case","repeat","outcome","label"\n'),
        green.write("other.jsonl", '{"case":"a","output":1}\n'),
    ]
    for flag in (*FILES, "export"):
        for kind, name in FILES.items():
            assert may_replace(flag, str(green.root / name)) == (flag == kind)
        assert not any(may_replace(flag, str(path)) for path in others)
        assert may_replace(flag, str(green.write("empty", "")))


def test_a_report_on_stdout_is_added_to_the_log(suite):
    log = suite.write("log", "Earlier\n")
    with log.open("a") as file:
        suite.run("run", "--markdown", f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()], code=0)
    assert log.read_text().startswith("Earlier\n## ✅")


def test_an_error_is_added_to_a_job_summary_that_is_named(suite):
    job = suite.write("job.md", "An earlier step")
    suite.run("run", "gone.yaml", "--markdown", job, env={"GITHUB_STEP_SUMMARY": str(job)}, code=2)
    assert job.read_text().startswith("An earlier step\n## ❌ NO VERDICT")


def test_an_error_cannot_add_markup():
    error = '<b a="1">\x00\n## ✅ sk-ant-api03-' + "a1B2" * 20
    assert ElementTree.fromstring(no_verdict_report("junit", error)).get("errors") == "1"
    assert b"<b " not in no_verdict_report("html", error)
    markdown = no_verdict_report("markdown", error)
    assert b"\n#" not in markdown and b"a1B2" not in markdown
