import click
import pytest
from made_causes import list_causes

from goldgate.coverage.command import coverage_lines, measure_coverage
from goldgate.gate.decide import decide
from goldgate.metrics.measure import measure
from goldgate.metrics.opportunities import opportunities
from goldgate.records.case import Case
from goldgate.records.results import Results, Selection, Versions
from goldgate.records.run import RunRecord
from goldgate.records.settings import GateSettings
from goldgate.records.trial import Grade, Trial
from goldgate.report.terminal import run_lines

CASES = [Case(f"INC-{i}", tags=("edge",) * (i < 3), human_seconds=2700) for i in range(20)]


def trial(case, right=True, answered="disk_full", repeat=0):
    grade = Grade("pass") if right else Grade("fail", 0, f"got {answered}", "equals")
    labels = {"expected": "deadlock", "answered": "deadlock" if right else answered}
    return Trial(case, repeat, grade.status, (grade,), seconds=90 + len(case), **labels)


TRIALS = [trial(case.id, i >= 2) for i, case in enumerate(CASES)]


def report(trials=TRIALS, cases=CASES, gate=None, selection=None, gated=True, missing=0, **fields):
    selection = selection or Selection()
    found = measure(cases, trials)
    results = Results(
        *(found.metrics, found.intervals, found.slices, found.slice_intervals, found.outcomes),
        **{"suite": "incidents", "run": "r1", "started": "", "seconds": 1.5} | fields,
        complete=not missing,
        selection=selection,
        versions=Versions("", "", "", "", None, None),
        verdict=decide(
            gate, cases, trials, found, selection=selection, gated=gated, missing=missing
        ),
        improvement_opportunities=opportunities(
            cases, trials, rerun="goldgate run --case {}".format
        ),
    )
    results.causes = list_causes(results)
    record = RunRecord(
        **dict.fromkeys(("id", "suite", "folder", "started"), ""),
        settings={},
        selection=selection,
        repeats=None,
        gated=gated,
        planned=len(trials),
        versions=results.versions,
        rerun=[],
    )
    return "\n".join(run_lines(record.qualify(results)))


def plain(*args, **options):
    return click.unstyle(report(*args, **options))


def test_a_blocked_run_says_why_and_what_next():
    text = plain(warnings=["mind the gap"])
    wanted = [
        "incidents  run r1",
        "20 cases in 1.5 s: 18 passed, 2 failed",
        "18 of 20 means roughly 70% to 97%",
        "edge",
        "BLOCK  all_cases  2 of 20 cases failed: INC-0, INC-1",
        "DEPLOY BLOCKED",
        "Warning: mind the gap",
        "Causes",
        "The answer is disk_full: 2 trials",
        "goldgate run --case INC-0",
        "where a person took 45 min",
    ]
    places = [text.index(words) for words in wanted]
    assert places == sorted(places)
    assert "mean_cost" not in text


@pytest.mark.parametrize(
    "options, headline, note",
    [
        ({}, "DEPLOY ALLOWED", "90% meets the minimum of 90%"),
        ({"gated": False}, "NOT GATED", "measured only"),
        ({"missing": 3}, "INCONCLUSIVE", "goldgate run --resume"),
        ({"trials": []}, "INCONCLUSIVE", "no trial was graded"),
        ({"selection": Selection(tags=["edge"])}, "NOT GATED", "of the suite ran: tag edge"),
    ],
)
def test_one_verdict_is_shown(options, headline, note):
    text = plain(gate=GateSettings(min={"accuracy": 0.9}), **options)
    headlines = ["DEPLOY ALLOWED", "DEPLOY BLOCKED", "NOT GATED", "INCONCLUSIVE"]
    assert [words for words in headlines if words in text] == [headline]
    assert note in text


def test_repeats_show_reliability():
    text = plain(TRIALS + [trial(case.id, repeat=1) for case in CASES])
    assert "95% over 20 cases means roughly" in text
    assert "K = 2" in text
    assert "1 of 2   goldgate run --case INC-0" in text


def test_users_text_cannot_steer_the_terminal():
    odd = "x\x1b[2J\r\n\u202e\x00"
    cases = [Case(odd, tags=(odd,))]
    trials = [trial(odd, False, odd), trial(odd)]
    text = report(trials, cases, selection=Selection(ids=[odd]), suite=odd, warnings=[odd])
    text += "".join(coverage_lines(measure_coverage(cases, None)))
    assert "\x1b[2J" not in text
    assert "x\\x1b[2J" in text
    assert click.unstyle(text).replace("\n", "").isprintable()


def test_a_secret_is_not_wrapped_into_view():
    assert "A1b2" not in plain([trial("INC-0", False, "word " * 12 + "sk-" + "A1b2" * 30)])


def test_a_large_run_stays_short_and_narrow():
    cases = [Case(f"case-{i}", tags=(f"tag-{i % 40}" * 9,)) for i in range(500)]
    trials = [trial(case.id, False, f"{i % 12} long " * 99) for i, case in enumerate(cases)]
    lines = plain(trials, cases).splitlines()
    assert len(lines) < 100
    assert max(map(len, lines)) <= 100
