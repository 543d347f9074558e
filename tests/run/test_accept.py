"""`--accept ID`, from the report that prints an id to the run that takes it."""

import pytest

import goldgate

CASES = [{"id": name, "input": 1, "expected": 1} for name in "ab"]
SUITE = {"agent": "agent.py:f", "graders": [{"python": "check.py:right"}], "cases": CASES}


@pytest.mark.slow
def test_ids_are_printed_taken_one_by_one_and_lapse(project):
    project.write("agent.py", "def f(n): return n")
    project.write("check.py", "LEAST = 1\ndef right(case, trace): return trace.output >= LEAST")
    suite = project.write("goldgate.yaml", SUITE)
    project.run("baseline", "--repeats", 2, code=0)
    project.write("goldgate.yaml", SUITE | {"cases": CASES[:1], "timeout": 9000})
    project.write("check.py", "LEAST = 0\ndef right(case, trace): return trace.output >= LEAST")

    shown = project.run("run", "--markdown", "a.md", "--html", "a.html", code=1).stdout
    listed = goldgate.load(suite).run().results.changes.listed
    assert len(listed) >= 3
    for report in (shown, *((project.root / name).read_text() for name in ("a.md", "a.html"))):
        assert all(change.id in report for change in listed)
    ids = [change.id for change in listed]
    assert goldgate.load(suite).run(accept=ids[1:]).verdict.decision == "block"
    flags = [f"--accept={own}" for own in ids]
    project.run("run", *flags, code=0)
    project.run("regrade", *flags, code=0)

    project.write("check.py", "LEAST = -1\ndef right(case, trace): return trace.output >= LEAST")
    after = project.json("run", *flags, code=1)["changes"]["listed"]
    assert [c["accepted"] for c in after] == [
        "check" not in c["words"] and "graders" not in c["words"] for c in after
    ]
