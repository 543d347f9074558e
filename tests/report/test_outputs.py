import pytest
from junitparser import JUnitXml

SUITE = {
    "agent": "agent.py:answer",
    "graders": ["equals"],
    "cases": [{"id": "a", "input": 1, "expected": 1}, {"id": "b", "input": 2, "expected": 3}],
}


@pytest.fixture(autouse=True)
def suite(project):
    project.write("goldgate.yaml", SUITE)
    project.write("agent.py", "def answer(n):\n    open('called', 'w').close()\n    return n\n")


def test_a_blocked_run_leaves_its_reports_and_adds_to_the_job_summary(project):
    job = project.write("job.md", "An earlier step")
    flags = ["--junit", "out/junit.xml", "--markdown", "out/summary.md"]
    document = project.json("run", *flags, env={"GITHUB_STEP_SUMMARY": str(job)}, code=1)
    report = JUnitXml.fromfile(str(project.root / "out/junit.xml"))
    assert (report.tests, report.failures) == (3, 2)
    summary = (project.root / "out/summary.md").read_text()
    assert "DEPLOY BLOCKED" in summary
    assert document["run"] in summary
    assert job.read_text() == f"An earlier step\n{summary}"


def test_the_job_summary_is_not_replaced_when_it_is_named(project):
    job = project.write("job.md", "An earlier step")
    project.run("run", "--markdown", job, env={"GITHUB_STEP_SUMMARY": str(job)}, code=1)
    assert job.read_text().startswith("An earlier step")
    assert job.read_text().count("DEPLOY BLOCKED") == 1


def test_trouble_with_the_job_summary_changes_no_verdict(project):
    ended = project.run("run", "--case", "a", env={"GITHUB_STEP_SUMMARY": "no/job.md"}, code=0)
    assert "Warning: the job summary was not written" in ended.stderr


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--junit", "."], "this is a folder"),
        (["--junit", ""], "its name is empty"),
        (["--markdown", "agent.py/summary.md"], "agent.py is not a folder"),
        (["--junit", "report", "--markdown", "./report"], "the same file"),
    ],
)
def test_a_report_that_cannot_be_written_costs_no_call(project, flags, cause):
    assert cause in project.run("run", *flags, code=2).stderr
    assert not (project.root / "called").exists()
