import gzip
import itertools
import json

import pytest

from goldgate.compare.command import read_results
from goldgate.compare.comparison import compare
from goldgate.records.errors import BadInput


def results_of(project, data, name):
    project.run("import", data, "--out", name, code=0)
    suite = project.root / name / "goldgate.yaml"
    suite.write_text(suite.read_text().replace("normalize: true", "normalize: squad"))
    ran = project.run("run", f"{name}/goldgate.yaml", "--no-gate", "--json", code=0)
    return project.write(f"{name}.json", ran.stdout)


def test_nq301(project, shared_data):
    files = [results_of(project, shared_data / f"nq301/NQ_{m}.jsonl", m) for m in ("DPR", "FiD-KD")]
    found = project.json("compare", *files, code=0)
    assert (len(found["gained"]), len(found["lost"]), found["finding"]) == (589, 277, "better")
    assert (f"{found['difference']:.4f}", f"{found['p_value']:.1e}") == ("0.0864", "1.2e-26")
    assert found["interval"] == pytest.approx([0.071, 0.102], abs=1e-3)


def test_opstower(project, shared_data):
    files = [
        results_of(project, shared_data / f"opstower/{agent}-2023-09-17-aws_services.csv", agent)
        for agent in ("OpsTower", "ReleaseAi")
    ]
    found = project.json("compare", *files, code=0)
    assert [len(found[key]) for key in ("gained", "lost", "edited")] == [1, 6, 8]
    assert (found["difference"], found["p_value"]) == pytest.approx((-0.2, 0.125))
    assert found["interval"][0] < -0.2 < 0 < found["interval"][1]
    seconds = [found[side]["metrics"]["mean_seconds"] for side in "ab"]
    assert seconds == pytest.approx([36.60, 13.27], abs=0.005)
    shown = project.run("compare", *files, code=0).stdout
    for part in ("COULD BE CHANCE", "One repeat cannot tell", found["edited"][0]):
        assert part in shown


def test_no_two_tau_bench_repeats_differ(project, shared_data):
    whole = results_of(project, shared_data / "tau-bench/gpt-4o-airline.json.gz", "tau")
    results = json.loads(whole.read_text())
    files = [
        project.write(
            f"{n}.json", results | {"trials": [t for t in results["trials"] if t["repeat"] == n]}
        )
        for n in range(4)
    ]
    for pair in itertools.combinations(map(read_results, files), 2):
        (found,) = compare(pair)
        assert (found.cases, found.finding, found.broken) == (50, "chance", [])
        assert 6 <= len(found.lost) <= 9
    table = project.json("compare", *files, code=0)["comparisons"]
    assert [row["difference"] for row in table] == pytest.approx([0.02, -0.02, 0])


def test_ids_and_files_mix_after_a_suite_file(project):
    cases = [{"id": f"c{n}", "input": n, "expected": n} for n in range(8)]
    project.write("s.json", {"name": "s", "agent": "a.py:f", "cases": cases, "graders": ["equals"]})
    project.write("a.py", "def f(n): return n")
    first = project.json("run", "s.json", "--store", "kept", code=0)
    project.write("first.json", first)
    project.write("a.py", "def f(n): return min(n, 0)")
    second = project.json("run", "s.json", "--store", "kept", code=1)["run"]
    for a in ("first.json", first["run"]):
        found = project.json("compare", "s.json", a, second[-6:], "--store", "kept", code=0)
        assert (found["difference"], found["finding"], found["warnings"]) == (-7 / 8, "worse", [])
    assert "has no run" in project.run("compare", "first.json", second, code=2).stderr
    assert "at least two" in project.run("compare", "first.json", code=2).stderr


def results(*trials, **more):
    return {"run": "r", "trials": [{"case": "x", "outcome": "pass"} | t for t in trials]} | more


@pytest.mark.parametrize(
    ("other", "message"),
    [(results({"case": "y"}), "no case in common"), (results(format=2, trials={}), "newer")],
)
def test_bad_input_is_exit_2(project, other, message):
    files = project.write("a.json", results({})), project.write("b.json", other)
    refused = project.run("compare", *files, "--json", code=2)
    assert message in refused.stderr
    assert "difference" not in json.loads(refused.stdout)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "DEPLOY ALLOWED",
        '{"run": "r", "trials": [',
        '{"run": "r", "x": ' + "[" * 100_000,
        {"format": 7, "cases": {}},
        {"run": "r"},
        results({"outcome": "fine"}),
        results({}, format="1"),
    ],
    ids=range(8),
)
def test_what_is_not_a_results_file(project, content):
    with pytest.raises(BadInput, match=r"b\.json: this is not a results file"):
        read_results(project.write("b.json", content))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reruns_are_left_out_in_any_encoding(tmp_path, encoding):
    text = json.dumps(results({"outcome": "fail"}, {"repeat": 1, "rerun": True}))
    (tmp_path / "r.json.gz").write_bytes(gzip.compress(text.encode(encoding)))
    assert [trial.outcome for trial in read_results(tmp_path / "r.json.gz").trials] == ["fail"]


ROUTER = """
def old(text):
    return text.split()[0]

def new(text):
    return "bug" if text in ("billing 0", "billing 1") else old(text)
"""


@pytest.mark.slow
def test_f1_slices_and_confusions_are_the_same_from_files_and_the_store(project):
    cases = [
        {"input": f"{label} {n}", "expected": label, "tags": [label]}
        for label in ("billing", "bug")
        for n in range(4)
    ]
    suite = {"cases": cases, "graders": ["equals"], "positive_class": "billing"}
    project.write("router.py", ROUTER)
    project.write("goldgate.yaml", suite | {"agent": "router.py:old"})
    runs = [project.json("run", "--agent", f"router.py:{name}") for name in ("old", "new")]
    files = [project.write(f"{n}.json", run).name for n, run in enumerate(runs)]
    for names in (files, [run["run"] for run in runs]):
        shown = " ".join(project.run("compare", *names, code=0).stdout.split())
        assert "false_positive_rate 0% 25% +25.0 points f1 100% 66.7% -33.3 points" in shown
        assert "billing 4 100% 50% -50.0 points bug 4 100% 100% 0 points" in shown
        assert "billing taken for bug 0 of 4 2 of 4" in shown
