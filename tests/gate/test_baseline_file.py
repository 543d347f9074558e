import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate.core.atomic_write import write_atomically
from goldgate.gate.baseline import summarise
from goldgate.gate.baseline_file import parse_baseline, restore_ids, write_baseline
from goldgate.records.baseline import Amount
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, RunStopped
from goldgate.records.results import Versions
from goldgate.records.settings import GateSettings, RegressionSettings, Thresholds
from goldgate.records.trace import Incident
from goldgate.records.trial import Grade, Trial

VERSIONS = Versions("0", "cases", "graders", "agent", None, None)
GATE = GateSettings(
    slices={"edge": Thresholds(min={"accuracy": 1})}, regression=RegressionSettings()
)


def made(trials, cases=None):
    cases = cases or [Case(case) for case in dict.fromkeys(trial.case for trial in trials)]
    hashes = ["hash"] * len(cases)
    return summarise(
        suite="s", versions=VERSIONS, gate=GATE, cases=cases, hashes=hashes, trials=trials
    )


def scored(**scores):
    return Trial("a", 0, "pass", (Grade("pass", grader="g", scores=scores),))


@pytest.fixture
def text(tmp_path):
    write_baseline(made([Trial("é", 0, "fail"), scored(tone=4)]), tmp_path / "b.json")
    return (tmp_path / "b.json").read_text(encoding="utf-8")


def test_every_outcome_but_ungraded_counts():
    outcomes = ["pass", "fail", "abstain", "error", "ungraded"]
    entry = made([Trial("a", n, outcome) for n, outcome in enumerate(outcomes)]).cases["a"]
    assert (entry.passed, entry.trials) == (1, 4)


def test_scores_are_rounded_and_counted_by_value():
    trials = [scored(tone=t, safe=s) for t, s in [(10, True), (4.004, True), (4.0, False)]]
    scores = made(trials).cases["a"].scores
    assert list(scores["g.tone"].counts.items()) == [("4", 2), ("10", 1)]
    assert scores["g.tone"].mean == 6
    assert scores["g.safe"].counts == {"false": 1, "true": 2}


def test_amounts_need_every_trial_that_ran_to_its_end():
    trials = [
        Trial("a", 0, "pass", seconds=1.00001, tokens=10, cost=0.5),
        Trial("a", 1, "fail", seconds=3.00001, tokens=10),
        Trial("a", 2, "error"),
    ]
    entry = made(trials).cases["a"]
    assert (entry.seconds, entry.tokens, entry.cost) == (Amount(2, 1.414), Amount(10, 0), None)


def test_only_tags_that_the_gate_depends_on_are_kept():
    case = Case("a", tags=("safety", "billing", "edge"), golden="outage")
    entry = made([scored()], [case]).cases["a"]
    assert (entry.tags, entry.golden) == (("edge", "safety"), True)


@pytest.mark.parametrize(
    ("trials", "words"),
    [
        ([Trial("a", 0, "pass"), Trial("b", 0, "ungraded", error="down")], r"1 case: b \(down\)"),
        ([Trial("a", 0, "error", error="boom")], "in every trial: boom"),
        ([Trial("a", 0, "pass", incident=Incident("1", "died", True, False))], "no known culprit"),
    ],
)
def test_a_broken_measurement_is_no_baseline(trials, words):
    with pytest.raises(RunStopped, match=words):
        made(trials)


def test_one_sorted_line_a_case(text):
    assert text.splitlines()[-4:-2] == [
        '    "a": {"hash": "hash", "passed": 1, "trials": 1, '
        '"scores": {"g.tone": {"mean": 4.0, "counts": {"4": 1}}}},',
        '    "é": {"hash": "hash", "passed": 0, "trials": 1}',
    ]


@given(
    ids=st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True),
    score=st.booleans() | st.floats(-1e200, 1e200),
    seconds=st.floats(0, 1e9),
)
def test_what_is_written_reads_back(tmp_path_factory, ids, score, seconds):
    grades = scored(x=score).grades
    baseline = made([Trial(case, 0, "pass", grades, seconds) for case in ids])
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    write_baseline(baseline, path)
    assert parse_baseline(path.read_bytes(), file="f") == baseline


def test_ids_with_secrets_are_hidden_and_still_pair(tmp_path):
    cases = [Case(f"key sk-{letter * 24}") for letter in "AB"]
    baseline = made([Trial(cases[0].id, 0, "pass"), Trial(cases[1].id, 0, "fail")])
    write_baseline(baseline, tmp_path / "b.json")
    data = (tmp_path / "b.json").read_bytes()
    assert b"sk-" not in data
    assert restore_ids(parse_baseline(data, file="f"), lambda: cases) == baseline


def test_a_windows_checkout_reads(text):
    windows = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert parse_baseline(windows, file="f") == parse_baseline(text.encode(), file="f")


def test_a_cut_at_any_byte_is_named(text):
    data = text.rstrip().encode()
    for end in range(1, len(data)):
        with pytest.raises(BadInput, match=r"f, line \d+: the baseline is truncated"):
            parse_baseline(data[:end], file="f")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('    "é"', '<<<<<<< HEAD\n    "é"', "line 10: .* merge conflict"),
        ('    "é"', '=======\n    "é"', "merge conflict"),
        ('"format": 1', '"format": 2', "newer goldgate"),
        ('"format": 1,', "", "not a baseline"),
        ('"passed": 0', '"passed": 2', r"line 10, cases.é: more trials passed \(2\)"),
        ('"passed": 0', '"passed": -1', "out of range"),
        ('"passed": 0, "trials": 1', '"passed": 0, "trials": 0', "out of range"),
        ('"passed": 0, "trials": 1', '"passed": 0, "trials": 99999999999', "not credible"),
        ('"passed": 0', '"passed": 0, "min_pass_rate": 2', "min_pass_rate"),
        ('"é"', '"a"', "duplicate key 'a'"),
        ('{"4": 1}', '{"nan": 1}', "not a number"),
        ('{"4": 1}', '{"99e307": 1}', "not a number"),
        ('{"4": 1}', '{"4": 2}', "2 scores for 1 trial"),
        ('{"4": 1}', "{}", "0 scores"),
        ('"margin": 0.05', '"margin": 7', "gate.regression.margin"),
        ('"graders": "graders",', "", "'graders' is missing"),
    ],
)
def test_damage_is_named(text, old, new, words):
    assert old in text
    with pytest.raises(BadInput, match=words) as caught:
        parse_baseline(text.replace(old, new).encode(), file="f")
    assert caught.value.file == "f"
    assert caught.value.remedy


def test_nothing_is_no_baseline(text):
    no_cases = json.dumps(json.loads(text) | {"cases": {}}).encode()
    for data, words in [(no_cases, "no cases"), (b" ", "empty"), (b"[]", "not a baseline")]:
        with pytest.raises(BadInput, match=words):
            parse_baseline(data, file="f")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "b.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(BadInput, match="No space left"):
        write_atomically(path, b"new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("b.json", "old")]


def test_a_write_keeps_links_and_rights(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    write_atomically(link, b"new")
    assert (real.read_text(), real.stat().st_mode & 0o777, link.is_symlink()) == (
        "new",
        0o600,
        True,
    )
