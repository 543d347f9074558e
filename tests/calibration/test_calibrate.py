import asyncio
import csv
import json

import pytest

from goldgate import load
from goldgate.calibration.calibrate import calibrate, pick_sample
from goldgate.calibration.labels import read_labels
from goldgate.records.errors import BadInput
from goldgate.suite.config import SuiteConfig


def held(suite, labels=None, **options):
    given = labels and read_labels(labels)
    return asyncio.run(calibrate(SuiteConfig.read(suite), labels=given, **options))


def sampled(suite, size, name="sheet.csv", **options):
    sheet = suite.parent / name
    asyncio.run(pick_sample(SuiteConfig.read(suite), size=size, out=sheet, **options))
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return sheet, list(csv.DictReader(file))


def fill(sheet, rows):
    """As a German spreadsheet saves it after sorting."""
    with sheet.open("w", encoding="cp1252", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        for row in sorted(rows, key=lambda row: row["case"]):
            number = int(row["case"][1:])
            writer.writerow(row | {"label": "WAHR" if number < 50 or 60 <= number < 65 else "no"})


def test_gpt_4_against_people(project, shared_data):
    project.run("import", shared_data / "nq301/NQ301_gpt-4.tsv", "--out", ".", code=0)
    found = project.json("calibrate", "--labels", shared_data / "nq301/NQ301_human.tsv", code=0)
    assert list(found["confusion"].values()) == [679, 582, 89, 137]
    names = ("agreement", "kappa", "false_pass_rate", "false_fail_rate", "corrected_accuracy")
    assert [round(found[name], 3) for name in names] == [0.848, 0.695, 0.133, 0.168, 0.548]
    assert found["ungraded"] == 2


def test_the_report_shows_false_passes_to_read(project, recorded):
    recorded(graders=["label", {"contains": "sure"}])
    shown = project.run("calibrate", code=0).stdout
    assert "contains against 100 labels" in shown
    assert "Passed, but labelled wrong  3 of 10" in shown


def test_one_grader_alone(recorded):
    suite = recorded(graders=[{"contains": "sure"}, {"regex": "1"}])
    assert held(suite, grader="contains").false_pass_rate == pytest.approx(10 / 45)
    assert held(suite).false_pass_rate == pytest.approx(1 / 45)
    with pytest.raises(BadInput, match="Did you mean 'contains'"):
        held(suite, grader="contain")


def test_nothing_to_hold_is_refused(recorded):
    with pytest.raises(BadInput, match="only repeats the labels"):
        held(recorded(graders=["label"]))
    with pytest.raises(BadInput, match="--sample 150 --out"):
        held(recorded(labelled=False))


def test_a_dead_grader_is_inconclusive_and_saves_nothing(project, recorded):
    project.write("checks.py", "def down(case, trace): raise OSError('down')")
    recorded(graders=[{"python": "checks.py:down"}])
    found = project.json("calibrate", "--save", code=3)
    assert (found["ungraded"], found["agreement"], found["saved"]) == (100, None, None)


def test_a_sheet_is_blind_safe_and_seeded(recorded):
    suite = recorded(labelled=False)
    sheet, rows = sampled(suite, 20)
    assert list(rows[0]) == ["case", "question", "answer", "label", "sample_key"]
    assert {row["answer"][:6] for row in rows} == {"'=sure", "'=well"}
    assert sampled(suite, 20, "same.csv")[1] == rows != sampled(suite, 20, "other.csv", seed=1)[1]
    with pytest.raises(BadInput, match="no row has a label"):
        read_labels(sheet)
    with pytest.raises(BadInput, match="exists"):
        sampled(suite, 20)


def test_a_sheet_survives_a_spreadsheet_and_a_new_grader(recorded):
    sheet, rows = sampled(recorded(labelled=False), 60)
    fill(sheet, rows)
    for word in ("sure", "1"):
        found = held(recorded(labelled=False, graders=[{"contains": word}]), sheet)
        assert (found.labels, found.weighted) == (60, True)
        assert 0.4 < found.interval[0] < 0.55 < found.interval[1] < 0.7


def test_a_sheet_of_other_answers_or_with_a_damaged_key_is_refused(project, recorded):
    suite = recorded()
    sheet, rows = sampled(suite, 10)
    fill(sheet, rows)
    traces = project.root / "traces.jsonl"
    traces.write_text(traces.read_text().replace("well 99", "well"))
    with pytest.raises(BadInput, match="other answers"):
        held(suite, sheet)
    rows[0]["sample_key"] = rows[0]["sample_key"][:-2]
    fill(sheet, rows)
    with pytest.raises(BadInput, match=r"line \d+, sample_key"):
        read_labels(sheet)


def test_labels_by_case_report_those_that_fit_nothing(project, recorded):
    table = project.write("l.csv", "case,label\nc0,yes\nc55,no\nc99,no\nc7,yes\nc7,no\ngone,no\n")
    found = held(recorded(labelled=False), table)
    assert (found.labels, found.false_pass_rate, len(found.warnings)) == (3, 0.5, 2)


def test_a_live_suite_uses_the_run_that_was_sampled(project):
    project.write("agent.py", "import os\ndef f(n): return [n, os.urandom(4).hex()]")
    project.write("checks.py", "def low(case, trace): return trace.output[0] < 60")
    cases = [{"id": f"c{n}", "input": n} for n in (1, 2, 55, 61, 70, 71)]
    keys = {"agent": "agent.py:f", "cases": cases, "graders": [{"python": "checks.py:low"}]}
    suite = project.write("goldgate.yaml", keys)
    first = load(suite).run()
    sheet, rows = sampled(suite, 6)
    fill(sheet, rows)
    load(suite).run()
    (project.root / "agent.py").unlink()
    found = held(suite, sheet)
    assert (found.run, found.agreement) == (first.id, pytest.approx(4 / 6))


def test_saving_keeps_other_graders_and_refuses_a_newer_file(project, recorded):
    suite = recorded(graders=[{"contains": "sure"}, {"regex": "1"}])
    for name in ("regex", "contains"):
        held(suite, grader=name, save=True)
    saved = json.loads((project.root / "goldgate.calibration.json").read_text())
    assert list(saved["graders"]) == ["contains", "regex"]
    project.write("goldgate.calibration.json", saved | {"format": 2})
    with pytest.raises(BadInput, match="newer goldgate"):
        held(suite, save=True)


def test_with_nothing_graded_the_figures_are_unknown(recorded, project):
    project.write("checks.py", "def broken(case, trace):\n    raise KeyError\n")
    recorded(graders=[{"python": "checks.py:broken"}])
    shown = " ".join(project.run("calibrate", code=3).stdout.split())
    assert "as graded unknown" in shown and "0 labels" not in shown
