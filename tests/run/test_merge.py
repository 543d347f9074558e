import json
import random
import subprocess

import pytest

import goldgate

AGENT = """
import os

def answer(number):
    if number == int(os.environ.get("CRASH_ON", -1)):
        raise RuntimeError("down")
    return number if number % 5 else -1
"""
CASES = [
    {"id": f"c{n}", "input": n, "expected": n, "tags": ["odd" if n % 2 else "even"]}
    for n in range(1, 11)
]


def write_suite(project, **keys):
    project.write("agent.py", AGENT)
    suite = {"agent": "agent.py:answer", "graders": ["equals"], "cases": CASES}
    project.write("goldgate.yaml", suite | {"gate": {"min": {"accuracy": 0.8}}} | keys)


def shard(project, place, *flags, name=None, code=0, **options):
    """Each has a store of its own, as CI jobs do."""
    name = name or f"shard-{place.partition('/')[0]}.json"
    done = project.run(
        "run", "--shard", place, "--json", "--store", f"{name}.db", *flags, code=code, **options
    )
    (project.root / name).write_text(done.stdout)
    return name


def outcomes(results):
    return [(t["case"], t["repeat"], t["outcome"], t["output"]) for t in results["trials"]]


def test_merged_shards_give_what_one_run_gives(project):
    write_suite(project, repeats=2)
    names = [shard(project, f"{index}/3") for index in (3, 1, 2)]
    merged = project.json("merge", *names, "--junit", "junit.xml", "--html", "run.html", code=0)
    whole = project.json("run", code=0)
    assert outcomes(merged) == outcomes(whole)
    assert merged["verdict"] == whole["verdict"]
    assert merged["case_hashes"] == whole["case_hashes"]
    assert merged["versions"] == whole["versions"]
    for name in ("accuracy", "pass^2", "f1", "trials"):
        assert merged["metrics"][name] == whole["metrics"][name]
        assert merged["slices"]["odd"][name] == whole["slices"]["odd"][name]
    assert len(merged["merged_from"]) == 3
    assert outcomes(project.json("report", merged["run"])) == outcomes(whole)
    assert "c10" in (project.root / "junit.xml").read_text()


def test_a_shard_gives_no_verdict_and_the_merge_blocks(project):
    write_suite(project)
    said = project.run("run", "--shard", "1/2", code=0).stdout
    assert "NOT GATED" in said
    assert "shard 1/2" in said
    names = [shard(project, f"{index}/2", env={"CRASH_ON": "1"}) for index in (1, 2)]
    assert "DEPLOY BLOCKED" in project.run("merge", *names, code=1).stdout


def test_shards_that_do_not_add_up_are_refused(project):
    write_suite(project)
    one, two = shard(project, "1/2"), shard(project, "2/2")

    def refusal(*names):
        return project.run("merge", *names, code=2).stderr

    assert "shard 2/2 is missing" in refusal(one)
    assert "given twice" in refusal(one, two, one)
    assert "number of shards" in refusal(one, shard(project, "2/3", name="third.json"))
    cut = shard(project, "2/2", "--max-trials", "2", name="cut.json", code=3)
    assert "2 of 5 trials" in refusal(one, cut)
    project.write("agent.py", AGENT + "# the next version\n")
    assert "differ in the agent" in refusal(one, shard(project, "2/2", name="next.json"))
    write_suite(project, cases=[*CASES[:9], CASES[9] | {"expected": -1}])
    assert "in its cases" in refusal(one, two)
    assert not (project.root / ".goldgate" / "store.db").exists()


@pytest.fixture
def sharded(tmp_path):
    def run(suite, shards, **options):
        paths = [tmp_path / f"{index}.json" for index in range(1, shards + 1)]
        for index, path in enumerate(paths, 1):
            part = suite.run(shard=f"{index}/{shards}", **{"store": ":memory:"} | options)
            path.write_text(json.dumps(part.to_dict()))
        return paths

    return run


def echo_suite(**keys):
    return goldgate.Suite(**{"agent": lambda n: n, "graders": ["equals"], "cases": CASES} | keys)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda d: d["trials"].pop(), "unfinished"),
        (lambda d: d["trials"].append(d["trials"][0]), "repeats a trial"),
        (lambda d: d["trials"][0].update(case="c2"), "did not plan"),
        (lambda d: d["trials"][0].update(outcome="great"), "in a trial"),
        (lambda d: d.update(shard=None), "not those of a shard"),
        (lambda d: d.update(format=99), "newer goldgate"),
        (lambda d: d.pop("run"), "names no `run`"),
    ],
    ids=["short", "twice", "foreign", "outcome", "whole", "newer", "error"],
)
def test_a_damaged_file_is_refused(sharded, edit, cause):
    suite = echo_suite()
    paths = sharded(suite, 2)
    document = json.loads(paths[0].read_text())
    edit(document)
    paths[0].write_text(json.dumps(document))
    with pytest.raises(goldgate.BadInput, match=cause):
        suite.merge(paths, store=":memory:")


@pytest.mark.parametrize(
    ("keys", "part"), [({"timeout": 5}, "settings"), ({"graders": ["number"]}, "graders")]
)
def test_the_suite_must_be_the_one_that_ran(sharded, keys, part):
    with pytest.raises(goldgate.BadInput, match=part):
        echo_suite(**keys).merge(sharded(echo_suite(), 2), store=":memory:")


@pytest.mark.parametrize("place", ["0/2", "3/2", "1", "a/b", "1/0", "-1/2", "1/11"])
def test_a_bad_shard_is_refused(place):
    with pytest.raises(goldgate.BadInput, match="shard"):
        echo_suite().run(shard=place, store=":memory:")


def test_every_split_takes_each_selected_case_once(sharded):
    suite = echo_suite()
    for shards in range(1, 6):
        run = suite.merge(sharded(suite, shards, tags=["odd"]), store=":memory:")
        assert [trial.case for trial in run.trials] == ["c1", "c3", "c5", "c7", "c9"]
        assert run.results.selection.tags == ["odd"]


def test_whole_traces_are_kept_only_from_a_shared_store(sharded, tmp_path):
    suite = echo_suite()
    paths = sharded(suite, 2, store=tmp_path / "shared")
    for store, decision in (("shared", "pass"), ("apart", "inconclusive")):
        run = suite.merge(paths, store=tmp_path / store)
        assert [run.trace(trial).output for trial in run.trials] == list(range(1, 11))
        assert suite.regrade(run.id, store=tmp_path / store).verdict.decision == decision


def test_each_shard_resumes_its_own_run(tmp_path):
    suite = echo_suite()
    cut = [suite.run(shard=f"{i}/2", store=tmp_path, budget={"trials": 2}).id for i in (1, 2)]
    resumed = [suite.run(shard=f"{i}/2", store=tmp_path, resume=True) for i in (1, 2)]
    assert [run.id for run in resumed] == cut
    assert [len(run.trials) for run in resumed] == [5, 5]


def test_merging_needs_no_key_for_the_judge(sharded, vendor, monkeypatch):
    judge = {
        "judge": {"model": "openai/m", "base_url": vendor.url, "api_key_env": "OPENAI_API_KEY"}
    }
    suite = echo_suite(agent=lambda n: -1, graders=["equals", judge])
    paths = sharded(suite, 2)
    monkeypatch.delenv("OPENAI_API_KEY")
    assert suite.merge(paths, store=":memory:").verdict.decision == "block"


@pytest.mark.parametrize(("chance", "decision"), [(0.85, "pass"), (0.6, "block")])
def test_shards_take_the_repeats_that_the_regression_gate_needs(sharded, chance, decision):
    draw = random.Random(1)

    def suite_of(chance):
        async def agent(number):
            return number if draw.random() < chance else -1

        cases = [{"id": f"c{n}", "input": n, "expected": n} for n in range(40)]
        return echo_suite(agent=agent, cases=cases, gate={"regression": {"margin": 0.1}})

    baseline = suite_of(0.85).baseline(repeats=16, store=":memory:")
    suite = suite_of(chance)
    run = suite.merge(sharded(suite, 3, baseline=baseline), baseline=baseline, store=":memory:")
    assert run.metrics["trials"] == run.results.regression.fixed_size_calls > 40
    assert run.verdict.decision == decision


def test_the_empty_file_of_a_shard_that_crashed_says_how_to_make_a_shard(project):
    write_suite(project)
    project.write("shard-1.json", "")
    error = project.run("merge", "shard-1.json", code=2).stderr
    assert "it is empty" in error
    assert "goldgate run --shard I/N" in error


def edit_versions(path, **versions):
    document = json.loads(path.read_text())
    document["versions"] |= versions
    path.write_text(json.dumps(document))


def test_shards_of_two_versions_of_goldgate_are_refused(sharded):
    paths = sharded(suite := echo_suite(), 2)
    edit_versions(paths[1], goldgate="0.0.1")
    with pytest.raises(goldgate.BadInput, match="the version of goldgate"):
        suite.merge(paths, store=":memory:")


def test_uncommitted_edits_and_another_commit_are_refused(project):
    def git(*args):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *who, *args], cwd=project.root, check=True, capture_output=True)

    write_suite(project)
    project.write("prompt.txt", "Be right.")
    git("init")
    git("add", ".")
    git("commit", "--no-gpg-sign", "-m", "start")
    one, two = shard(project, "1/2"), shard(project, "2/2")
    project.write("prompt.txt", "Be quick.")
    assert "prompt.txt changed" in project.run("merge", one, two, code=2).stderr
    shard(project, "2/2")
    assert "shard 1/2 ran another version" in project.run("merge", one, two, code=2).stderr
    shard(project, "1/2")
    assert project.json("merge", one, two, code=0)["versions"]["git_dirty"]
    git("commit", "--no-gpg-sign", "-am", "next")
    assert "the shards ran at commit" in project.run("merge", one, two, code=2).stderr


def test_a_shards_warnings_reach_the_merge(sharded, tmp_path):
    traces = [{"case": case["id"], "output": case["input"]} for case in CASES[:2]]
    traces.append(traces[-1])
    (tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, traces)))
    suite = echo_suite(agent={"recorded": str(tmp_path / "old.jsonl")}, cases=CASES[:2], repeats=1)
    assert suite.merge(sharded(suite, 2), store=":memory:").results.warnings == [
        "In shard 2/2: `repeats` leaves out 1 recorded trace."
    ]


def test_merged_answers_count_once_beside_their_shards(sharded, project):
    write_suite(project)
    suite = goldgate.load(project.root / "goldgate.yaml")
    paths = sharded(suite, 2, store=None)
    suite.merge(paths)
    suite.merge(paths)
    assert project.json("baseline", "--from-store", code=0)["metrics"]["trials"] == 10
    unreliable = project.json("report", "--history", code=0)["least_reliable"]
    assert [case["trials"] for case in unreliable] == [1, 1]


def test_a_wrong_agent_flag_is_not_blamed_on_the_suite(project):
    write_suite(project)
    error = project.run("run", "--agent", "agent.py:other", code=2).stderr
    assert "Error: --agent agent.py:other: agent.py has no 'other'" in error
