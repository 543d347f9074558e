import asyncio
import json
import shlex
from collections import Counter

import pytest

import goldgate
from goldgate.baseline.measure import measure_baseline
from goldgate.gate.regression.capacity import PILOT_REPEATS
from goldgate.records.baseline import BASELINE_FILE
from goldgate.run.config import RunConfig

CASES = [{"id": name, "input": name, "expected": "yes"} for name in ("a", "b[1]", "c")]
AGENT = """
    import os, goldgate

    def answer(name):
        if name == os.environ.get("DOWN"):
            raise goldgate.Unavailable("provider down")
        if "BROKEN" in os.environ:
            raise ValueError("no key")
        return "no" if name == "c" else "yes"
"""


class Release:
    """A suite whose agent counts its calls."""

    def __init__(self, store):
        self.store, self.calls, self.notes = store, Counter(), []
        self.reply = lambda name: "yes"

    def suite(self, version="1", **keys):
        async def agent(name):
            self.calls[name] += 1
            return self.reply(name)

        agent.__qualname__ = f"agent{version}"
        return goldgate.Suite(**{"agent": agent, "cases": CASES, "graders": ["equals"]} | keys)

    def run(self, suite=None, **options):
        return (suite or self.suite()).run(store=self.store, gate=False, **options).id

    def measure(self, suite=None, repeats=None, resume=False, **runs):
        options = RunConfig(store=self.store, repeats=repeats, resume=resume)
        work = measure_baseline((suite or self.suite())._config, options, self, **runs)
        return [case.trials for case in asyncio.run(work).baseline.cases.values()]

    def note(self, text):
        self.notes.append((self.calls.total(), text))

    def start(self, *args, **options):
        pass

    advance = close = start


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Release(tmp_path / "store")


@pytest.fixture
def cli(project):
    project.write("agent.py", AGENT)
    keys = {"agent": "agent.py:answer", "cases": CASES, "graders": ["equals"], "retries": 0}
    project.write("goldgate.yaml", keys | {"gate": {"regression": {}}})
    project.write("other.yaml", keys)
    return project


def test_a_noisy_agent_gets_more_than_the_pilot_and_is_priced_first(release):
    release.reply = lambda name: "yes" if release.calls[name] % 2 else "no"
    trials = release.measure(release.suite(gate={"regression": {"margin": 0.3}}))
    assert trials[0] > PILOT_REPEATS
    assert trials == list(release.calls.values()) == [trials[0]] * 3
    (before, price), (after, rest) = release.notes
    assert (before, after) == (0, 3 * PILOT_REPEATS)
    assert f"margin of 30% takes {after} to " in price
    assert f"{sum(trials) - after} trials" in rest


def test_nothing_is_spent_past_a_pilot_that_only_crashed(release):
    release.reply = lambda name: 1 / 0
    with pytest.raises(goldgate.RunStopped, match="in every trial"):
        release.measure()
    assert release.calls.total() == 3 * PILOT_REPEATS


def test_stored_runs_count_and_only_the_rest_is_run(release):
    runs = [release.run(repeats=2), release.run(repeats=3, ids=["a"]), release.run(ids=["c"])]
    assert release.measure(from_runs=runs) == [5, 2, 3]
    release.calls.clear()
    assert release.measure(from_runs=runs, repeats=4) == [5, 4, 4]
    assert release.calls == {"b[1]": 2, "c": 1}


def test_a_case_that_always_crashes_can_be_topped_up(release):
    release.reply = lambda name: 1 / 0 if name == "c" else "yes"
    runs = [release.run(), release.run(ids=["a", "b[1]"])]
    assert release.measure(from_runs=runs, repeats=2) == [2, 2, 2]


def test_the_store_gives_the_newest_version_and_each_answer_once(release):
    old = release.run(release.suite("0"), repeats=7)
    first = release.run(repeats=2)
    release.run()
    again = release.suite().regrade(first, store=release.store, gate=False).id
    release.suite().regrade(old, store=release.store, gate=False)
    assert release.measure(from_store=True) == [3, 3, 3]
    assert release.measure(from_runs=[first, again, first]) == [2, 2, 2]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"version": "2"}, "another version of the agent"),
        ({"graders": ["contains"]}, "other graders"),
        ({"cases": [CASES[0] | {"expected": "no"}]}, "edit of 1 case: a"),
        ({"cases": [CASES[0] | {"id": "z"}]}, "no case in common"),
        ({"name": "other"}, "another suite"),
    ],
)
def test_a_named_run_that_differs_is_refused(release, keys, words):
    runs = [release.run(), release.run(release.suite(**keys))]
    with pytest.raises(goldgate.BadInput, match=words):
        release.measure(from_runs=runs)


def test_a_changed_agent_cannot_top_up(release):
    release.run()
    with pytest.raises(goldgate.BadInput, match="agent has changed"):
        release.measure(release.suite("2"), from_store=True, repeats=2)
    assert release.calls.total() == 3


def test_a_recording_gives_what_it_has_and_only_once(release, tmp_path):
    lines = [json.dumps({"case": case["id"], "output": "yes"}) for case in CASES + CASES[:1]]
    (tmp_path / "traces.jsonl").write_text("\n".join(lines))
    suite = release.suite(agent={"recorded": "traces.jsonl"})
    release.run(suite)
    assert release.measure(suite) == [2, 1, 1]
    assert release.measure(suite, from_store=True, repeats=5) == [2, 1, 1]


def test_the_command_reports_and_keeps_other_suites_files(cli):
    document = cli.json("baseline", "--repeats", 2, code=0)
    assert document["metrics"] == {"cases": 3, "trials": 6, "accuracy": pytest.approx(2 / 3)}
    assert (document["calls"], document["file"]) == (6, BASELINE_FILE)
    assert "too small" in document["warnings"][0]
    written = (cli.root / BASELINE_FILE).read_text()
    assert "gate.regression.baseline" in cli.run("baseline", "other.yaml", code=2).stderr
    assert "in every trial" in cli.run("baseline", env={"BROKEN": "1"}, code=3).stderr
    assert (cli.root / BASELINE_FILE).read_text() == written


def test_an_outage_writes_nothing_and_the_named_command_finishes(cli):
    (cli.root / BASELINE_FILE).write_text("<<<<<<< HEAD")
    error = cli.run("baseline", "--repeats", 3, env={"DOWN": "a"}, code=3).stderr
    assert (cli.root / BASELINE_FILE).read_text() == "<<<<<<< HEAD"
    out = cli.run(*shlex.split(error.rpartition(": goldgate ")[2]), code=0).stdout
    assert "3 cases, 3 trials each" in out
    assert "spent 3 trials" in " ".join(out.split())


def test_reruns_of_failed_cases_do_not_count_even_when_regraded(release):
    cases = [CASES[0] | {"golden": True}] + [CASES[0] | {"id": n, "input": n} for n in "bcdefghij"]
    suite = release.suite(cases=cases, gate={"regression": {"margin": 0.5}})
    baseline = suite.baseline(repeats=20, store=":memory:")
    release.reply = lambda name: "no" if name == "a" else "yes"
    run = suite.run(baseline=baseline, store=release.store, concurrency=1)
    counted = Counter(trial.case for trial in run.counted_trials)
    assert counted["a"] < sum(trial.case == "a" for trial in run.trials)
    fill = release.run(suite)
    again = suite.regrade(run.id, store=release.store, gate=False)
    for first in (run, again):
        assert release.measure(suite, from_runs=[first.id, fill])[0] == counted["a"] + 1


def test_an_interrupted_measurement_is_resumed(release):
    def interrupt(trial):
        if release.calls.total() == 20:
            raise goldgate.RunStopped("the disk is full")

    release.reply = lambda name: "yes" if release.calls[name] % 2 else "no"
    release.advance = interrupt
    suite = release.suite(gate={"regression": {"margin": 0.3}}, concurrency=1)
    with pytest.raises(goldgate.RunStopped):
        release.measure(suite)
    trials = release.measure(suite, resume=True)
    assert sum(trials) == release.calls.total() > 20
    assert len(set(trials)) == 1
