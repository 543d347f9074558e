import json
import sys

import pytest

from goldgate.records.errors import BadInput

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


@pytest.fixture
def logs(peers):
    return peers / "inspect" / "written"


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def pack(path, files, method=zipfile.ZIP_ZSTANDARD):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def own_accuracy(path, scorer):
    text = members(path)["header.json"] if path.suffix == ".eval" else path.read_text()
    [score] = [s for s in json.loads(text)["results"]["scores"] if s["name"] == scorer]
    return score["metrics"]["accuracy"]["value"]


def outcomes(run):
    return {trial.case: trial.outcome for trial in run.trials}


@pytest.mark.parametrize(
    ("name", "scorer", "chosen"),
    [
        ("epochs.eval", "match", False),
        ("choice.json", "choice", False),
        ("tools.eval", "match", False),
        ("scorers.eval", "includes", True),
        ("scorers.eval", "match", True),
    ],
)
def test_the_score_is_inspects_own(imported, graded, logs, name, scorer, chosen):
    suite = imported(logs / name, *["--scorer", scorer] * chosen)
    assert suite.summary["format"] == "inspect_ai"
    assert graded(suite).metrics["accuracy"] == pytest.approx(own_accuracy(logs / name, scorer))


def test_epochs_are_repeats_and_targets_are_expected(imported, logs):
    suite = imported(logs / "epochs.eval")
    assert [t.output for t in suite.traces if t.case == "france"] == ["Paris", "Lyon"]
    assert suite.cases["japan"].expected == ["Tokyo", "Tōkyō"]
    assert suite.cases["france"].metadata == {"area": "Europe"}


def test_choices_are_part_of_the_input(imported, logs):
    case = imported(logs / "choice.json").cases["1"]
    assert case.input == {"question": "Which is a metal?", "choices": ["Wood", "Iron"]}
    assert case.expected == "B"


def test_tool_calls_and_usage_arrive(imported, logs):
    [trace] = imported(logs / "tools.eval").traces
    assert [(a.tool, a.args, a.result, a.error) for a in trace.actions] == [
        ("stock", {"item": "blot"}, None, "no such item"),
        ("stock", {"item": "bolt"}, "7", None),
    ]
    usage = trace.usage
    assert (usage.input_tokens, usage.cached_tokens, usage.total_tokens) == (42, 12, 48)


def test_every_scorer_counts_and_less_than_a_full_score_is_no_pass(imported, graded, logs):
    suite = imported(logs / "scorers.eval")
    assert outcomes(graded(suite)) == {
        "france": "fail",
        "japan": "fail",
        "peru": "fail",
        "chad": "pass",
    }
    assert suite.left["partial credit from 'by_hand'"]["where"] == [
        "scorers.eval, samples/japan_epoch_1.json"
    ]
    assert (
        "the scorer 'match'" in imported(logs / "scorers.eval", "--scorer=includes", out="b").left
    )
    with pytest.raises(BadInput, match="Did you mean 'match'"):
        imported(logs / "scorers.eval", "--scorer", "mach")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("errored.eval", {"france": "pass", "japan": "fail", "peru": "error", "chad": "pass"}),
        (
            "cancelled.eval",
            {"france": "pass", "japan": "pass", "peru": "ungraded", "chad": "ungraded"},
        ),
        (
            "killed.eval",
            {"france": "pass", "japan": "pass", "peru": "ungraded", "chad": "ungraded"},
        ),
        ("nan.json", {"france": "pass", "peru": "ungraded"}),
        ("unscored.eval", {"france": "ungraded"}),
    ],
)
def test_what_has_no_score_stays_in_the_denominator(imported, graded, logs, name, expected):
    run = graded(imported(logs / name))
    assert outcomes(run) == expected
    assert run.verdict.decision != "pass"


@pytest.mark.parametrize(
    ("value", "label"),
    [("yes", True), ("1.0", True), ("N", False), (7, None), ([1], None), ({"a": 1, "b": 0}, False)],
    ids=str,
)
def test_kinds_of_score(project, imported, logs, value, label):
    log = json.loads((logs / "choice.json").read_text())
    for sample in log["samples"]:
        sample["scores"]["choice"]["value"] = value
    assert imported(project.write("log.json", log)).traces[0].label is label


def test_unknown_keys_are_listed_and_api_keys_are_not_copied(project, imported, logs):
    log = json.loads((logs / "choice.json").read_text())
    log["eval"]["model_args"] = {"api_key": "made-up-Key-0451"}
    log["eval"]["config"]["epochs_reducer"] = ["max"]
    log["samples"][1] |= {"novel": 1, "error": {"message": "bad key made-up-Key-0451"}}
    suite = imported(project.write("log.json", log))
    assert suite.left["`novel`"]["where"] == ["log.json, samples[1]"]
    assert "the reducer 'max'" in suite.left
    assert "Key-0451" not in suite.text


def test_an_older_log_packed_with_deflate(project, imported, logs):
    older = pack(project.root / "a.eval", members(logs / "epochs.eval"), zipfile.ZIP_DEFLATED)
    assert imported(older).traces == imported(logs / "epochs.eval", out="b").traces


def test_broken_logs_are_refused(project, imported, logs):
    whole, files = (logs / "tools.eval").read_bytes(), members(logs / "tools.eval")
    sample = "samples/1_epoch_1.json"
    start = whole.index(sample.encode()) + 80
    (project.root / "cut.eval").write_bytes(whole[:3000])
    (project.root / "holed.eval").write_bytes(whole[:start] + bytes(200) + whole[start + 200 :])
    pack(project.root / "other.eval", {"a.txt": "a"})
    pack(project.root / "bzip.eval", files, zipfile.ZIP_BZIP2)
    pack(project.root / "odd.eval", files | {sample: '{"id": 1}'})
    for name, message in {
        "cut.eval": "cut.eval: .* cut off",
        "holed.eval": "holed.eval: .* damaged",
        "other.eval": "no header.json",
        "bzip.eval": "not packed as Inspect does",
        "odd.eval": f"odd.eval, {sample}: 'epoch' is missing",
        "absent.eval": "no such file",
        logs / "headless.eval": "holds no samples",
    }.items():
        with pytest.raises(BadInput, match=message):
            imported(name)
    assert not (project.root / "out").exists()


@pytest.mark.parametrize(("size", "number"), [(2**20 + 1, 1), (2**20, 30)])
def test_an_archive_that_unpacks_past_the_limit(project, imported, logs, monkeypatch, size, number):
    monkeypatch.setenv("GOLDGATE_MAX_RECORD_MIB", "1")
    padding = {f"samples/{n}.json": b" " * size for n in range(number)}
    with pytest.raises(BadInput, match=r"(?s)limit of 1 MiB.*GOLDGATE_MAX_RECORD_MIB"):
        imported(pack(project.root / "a.eval", members(logs / "tools.eval") | padding))


def test_the_bottom_of_another_scale_is_no_full_score(project, imported, logs):
    log = json.loads((logs / "choice.json").read_text())
    for sample, stars in zip(log["samples"], (1, 5), strict=True):
        sample["scores"]["choice"]["value"] = stars
    assert [trace.label for trace in imported(project.write("log.json", log)).traces] == [None] * 2


def test_a_stopped_run_that_lists_no_samples_does_not_pass(project, imported, graded, logs):
    log = json.loads((logs / "choice.json").read_text()) | {"status": "cancelled"}
    del log["eval"]["dataset"]["sample_ids"]
    for sample in log["samples"]:
        sample["scores"]["choice"]["value"] = "C"
    assert graded(imported(project.write("log.json", log))).verdict.decision == "inconclusive"


def test_a_cost_with_an_unknown_part_is_unknown(project, imported, logs):
    log = json.loads((logs / "choice.json").read_text())
    log["samples"][0]["model_usage"]["priced/model"] = {"total_tokens": 1, "total_cost": 0.5}
    assert imported(project.write("log.json", log)).traces[0].usage.cost is None
