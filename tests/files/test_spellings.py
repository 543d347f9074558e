import json

import pytest

from goldgate.core.times import HOUR, parse_duration
from goldgate.files.spellings import require_label
from goldgate.files.tables.headers import find_columns
from goldgate.suite.cases.loading import load_cases
from goldgate.tracing.recording_file import read_traces


@pytest.mark.parametrize(
    ("word", "label"),
    [("WAHR", True), ("ja", True), ("x", True), ("passed", True), ("wrong", False), ("n/a", None)],
)
def test_recordings_and_tables_read_a_label_alike(project, word, label):
    recording = project.write("t.jsonl", json.dumps({"case": "a", "label": word}))
    [(_, trace)] = read_traces(recording)
    assert trace.label is label
    assert require_label(word, "label") is label


def test_a_label_word_is_still_a_reason_to_be_golden(project):
    project.write("a.csv", "id,input,golden\na,x,failed\n")
    [case] = load_cases("a.csv", root=project.root, columns=None).cases
    assert case.golden == "failed"


@pytest.mark.parametrize("header", ["humanSeconds", "Human seconds", "HUMAN-SECONDS?"])
def test_case_tables_and_importers_read_a_header_alike(project, header):
    project.write("a.csv", f"id,_id,input,{header}\na,64f0,x,90\n")
    [case] = load_cases("a.csv", root=project.root, columns=None).cases
    assert (case.id, case.human_seconds) == ("a", 90)
    assert find_columns([header], {"seconds": "human_seconds"}) == {"seconds": header}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), ("1 hour and 30 min", 5400), ("1w", 604800), ("3 moons", None)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_unit_that_is_too_small_is_no_duration():
    assert parse_duration("6m", smallest_unit=HOUR) is None
