import json
from collections import Counter

import pytest

import goldgate
from goldgate.records.baseline import BASELINE_FILE

SIZE = 20
CASES = [{"id": f"c{n}", "input": n, "expected": "yes"} for n in range(SIZE + 1)]
SUITE = {
    "agent": "agent.py:answer",
    "cases": CASES[:SIZE],
    "graders": ["equals"],
    "retries": 0,
    "gate": {"regression": {"margin": 0.05}},
}
AGENT = """
    import os

    def answer(n):
        if n < int(os.environ.get("CRASHES", 0)):
            raise ValueError("no key")
        return "no" if n < int(os.environ.get("WRONG", 0)) else "yes"
"""


class Project:
    """A suite whose agent is wrong on its first cases, and whose calls goldgate cannot record."""

    def __init__(self, folder):
        self.file, self.store = folder / BASELINE_FILE, folder / "store"
        self.calls, self.wrong = Counter(), 4
        self.keys = {"cases": CASES[:SIZE], "gate": {"regression": {"margin": 0.2}}}
        self.reply = lambda n: "no" if n < self.wrong else "yes"

    def suite(self):
        async def agent(n):
            self.calls[n] += 1
            return self.reply(n)

        return goldgate.Suite(**{"agent": agent, "graders": ["equals"]} | self.keys)

    def renew(self, **options):
        self.calls.clear()
        baseline = self.suite().baseline(store=self.store, **options)
        goldgate.write_baseline(baseline, self.file)
        return baseline

    def gate(self):
        return self.suite().run(store=self.store, seed=1)


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    project.first = project.renew()
    return project


@pytest.fixture
def cli(project):
    project.write("agent.py", AGENT)
    project.write("goldgate.yaml", SUITE)
    project.run("baseline", code=0)
    return project


def passes(baseline):
    return sum(case.passed / case.trials for case in baseline.cases.values())


def test_only_added_and_edited_cases_are_paid_for(released):
    edited, promoted = CASES[0] | {"expected": "no"}, CASES[5] | {"golden": True}
    released.keys["cases"] = [edited, *CASES[2:5], promoted, *CASES[6:]]
    cases = released.renew().cases
    assert released.calls == {0: 4, SIZE: 4}
    assert (cases["c0"].passed, cases[f"c{SIZE}"].passed, cases["c5"].golden) == (4, 4, True)
    assert "c1" not in cases
    assert released.gate().results.verdict.decision == "pass"


def test_small_drops_do_not_add_up(released):
    for released.wrong in (5, 6, 7):
        assert released.renew().cases == released.first.cases
    released.wrong = 8
    assert released.gate().results.verdict.decision == "block"
    with pytest.raises(goldgate.RunStopped, match="from 80% to 60%, which is a margin or more"):
        released.renew()
    assert passes(released.renew(accept_changes=True)) == 12


def test_more_repeats_make_the_reference_larger_but_never_lower(released):
    assert released.renew(repeats=6).cases["c9"].trials == 6
    released.wrong = 7
    baseline = released.renew(repeats=8)
    assert (passes(baseline), baseline.cases["c9"].trials) == (16, 6)


def test_a_gain_is_locked_in_so_that_reverting_it_is_blocked(released):
    released.wrong = 0
    assert passes(released.renew()) == SIZE
    released.wrong = 4
    assert released.gate().results.verdict.decision == "block"


@pytest.mark.parametrize(("later", "expected"), [(3, 17), (6, 16)])
def test_the_trials_that_showed_a_gain_do_not_count(released, later, expected):
    released.reply = lambda n: "no" if n < later and released.calls[n] > 4 else "yes"
    assert passes(released.renew(repeats=4)) == expected


def test_a_tighter_margin_gets_the_repeats_that_it_needs(released):
    released.keys["gate"] = {"regression": {"margin": 0.02}}
    assert released.renew().cases["c9"].trials > 4
    assert released.gate().results.verdict.decision == "pass"


def test_other_graders_count_every_case_again_but_are_held_to_the_reference(released):
    released.keys["graders"] = ["contains"]
    released.wrong = 12
    with pytest.raises(goldgate.RunStopped, match="below the reference"):
        released.renew()
    released.wrong = 5
    assert passes(released.renew()) == 15


def test_an_outage_renews_nothing(released):
    def reply(n):
        if n == 9:
            raise goldgate.Unavailable("provider down")
        return "yes"

    released.reply, released.keys["retries"] = reply, 0
    with pytest.raises(goldgate.RunStopped, match=r"(?s)graded for 1 case: c9.*old baseline stays"):
        released.renew()


def test_a_baseline_of_crashes_lets_no_agent_pass(released):
    released.reply = lambda n: 1 / 0 if n else "yes"
    released.renew(accept_changes=True)
    released.reply = lambda n: "no"
    assert released.gate().results.verdict.decision == "inconclusive"
    released.reply = lambda n: "yes"
    assert passes(released.renew()) == SIZE


def test_no_trial_is_added_to_lock_in_a_gain_if_tools_are_live(released):
    released.keys["tools"] = {
        "pay": {"risk": "money_movement", "python": "os:getcwd", "live": True}
    }
    released.renew()
    released.wrong = 0
    assert passes(released.renew()) == 16
    assert max(released.calls.values()) <= 4


def test_stored_runs_never_lock_in_a_gain(released):
    released.wrong = 0
    run = released.suite().run(store=released.store, repeats=6)
    assert passes(released.renew(from_runs=[run.id])) == 16


@pytest.mark.slow
def test_the_command_keeps_the_old_file_when_it_refuses(cli):
    file = cli.root / BASELINE_FILE
    written = file.read_text()
    refused = cli.json("baseline", env={"CRASHES": str(SIZE - 1)}, code=1)
    assert "from 100% to 5%" in refused["refusal"]
    cli.run("run", "--no-gate", "--store", "runs")
    assert "too small" in cli.run("baseline", "--from-store", "--store", "runs", code=1).stdout
    assert cli.json("baseline", code=0)["files"] == []
    assert file.read_text() == written
    accepted = cli.json("baseline", "--accept-changes", env={"WRONG": "10"}, code=0)
    assert (accepted["metrics"]["accuracy"], accepted["files"]) == (0.5, [BASELINE_FILE])
    file.write_text(json.dumps(json.loads(written) | {"format": 2}))
    assert "a newer goldgate" in cli.run("baseline", code=2).stderr


@pytest.mark.slow
def test_a_renewal_that_its_budget_stopped_is_resumed(cli):
    cli.write("goldgate.yaml", SUITE | {"budget": {"trials": 30}})
    assert "--resume" in cli.run("baseline", "--repeats", 4, code=3).stderr
    cli.write("goldgate.yaml", SUITE)
    resumed = cli.json("baseline", "--resume", code=0)
    assert (resumed["calls"], resumed["reference"]) == (4 * SIZE, "kept")
