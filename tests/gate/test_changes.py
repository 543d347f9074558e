import pytest

from goldgate.core.shapes import convert
from goldgate.gate.baseline import summarise
from goldgate.gate.changes import changes_check, find_changes
from goldgate.records.case import Case
from goldgate.records.results import Versions
from goldgate.records.settings import GateSettings
from goldgate.records.trial import Trial

EDGE = {"slices": {"edge": {"min": {"accuracy": 0.7}}}}
ACCURACY = {"min": {"accuracy": 0.8}}


def regression(**settings):
    return {"regression": settings}


def changes(old=EDGE, new=EDGE, before=None, after=None, *, outcome="pass", **options):
    """A case's input stands in for its hash."""
    before = before or [Case("a")]
    after = after or before
    baseline = summarise(
        suite="s",
        versions=Versions("0", "cases", "graders", "agent", None, None),
        gate=convert(old, GateSettings | None),
        cases=before,
        hashes=[str(case.input) for case in before],
        trials=[Trial(case.id, 0, outcome) for case in before],
    )
    return find_changes(
        baseline,
        cases=after,
        hashes=[str(case.input) for case in after],
        gate=convert(new, GateSettings | None),
        **{"graders": "graders", "accepted": False} | options,
    )


def test_the_same_test_gives_no_check():
    assert changes_check(changes()) is None


def test_new_cases_pass_and_are_listed():
    check = changes_check(changes(after=[Case("a"), Case("fresh")]))
    assert check.status == "pass"
    assert "1 new case, not compared with the baseline (fresh)" in check.reason


@pytest.mark.parametrize(("accepted", "status"), [(False, "block"), (True, "pass")])
def test_edits_block_until_accepted(accepted, status):
    before, after = [Case("a", 1), Case("b"), Case("c")], [Case("a", 2), Case("c"), Case("d")]
    found = changes(before=before, after=after, accepted=accepted)
    assert (found.edited, found.deleted, found.new) == (["a"], ["b"], ["d"])
    check = changes_check(found)
    assert check.status == status
    assert "1 case edited (a); 1 case deleted (b)" in check.reason
    assert ("--accept-changes" in check.reason) != accepted


def test_an_id_accepts_one_change_and_no_other():
    before, after = [Case("a", 1), Case("b"), Case("c")], [Case("a", 2), Case("c")]
    edited, deleted = (change.id for change in changes(before=before, after=after).listed)
    check = changes_check(changes(before=before, after=after, accepted_ids=[edited]))
    assert check.status == "block"
    assert f"add --accept {deleted} " in check.reason and edited not in check.reason
    both = changes(before=before, after=after, accepted_ids=[edited, deleted, "of-another-branch"])
    assert changes_check(both).status == "pass"


@pytest.mark.parametrize(
    "change",
    [
        lambda n: {"after": [Case("a", n)]},
        lambda n: {"after": [Case("a", min_pass_rate=n)]},
        lambda n: {"graders": f"other {n}"},
        lambda n: {"old": ACCURACY, "new": {"min": {"accuracy": n}}},
        lambda n: {"new": EDGE | {"min": {"accuracy": n}}},
        lambda n: {"old": None, "new": {"min": {"accuracy": n}}},
        lambda n: {"others": [("check.py changed", n)]},
    ],
)
def test_an_id_lapses_when_its_change_is_edited(change):
    (listed,) = changes(**change(0.6)).listed
    assert not changes(**change(0.6), accepted_ids=[listed.id]).blocking
    check = changes_check(changes(**change(0.5), accepted_ids=[listed.id]))
    assert check.status == "block" and f"None has the id {listed.id}" in check.reason


def test_changed_graders_block():
    assert changes_check(changes(graders="other")).status == "block"


@pytest.mark.parametrize(
    ("strict", "loose", "words"),
    [
        (ACCURACY, {"min": {"accuracy": 0.7}}, "gate.min.accuracy lowered from 0.8 to 0.7"),
        (ACCURACY | regression(), regression(), "gate.min.accuracy removed"),
        ({"max": {"mean_cost": 1}}, {"max": {"mean_cost": 2}}, "mean_cost raised from 1 to 2"),
        (ACCURACY | {"max": {"mean_cost": 1}}, ACCURACY, "gate.max.mean_cost removed"),
        (ACCURACY | EDGE, ACCURACY, "gate.slices.edge removed"),
        (EDGE, {"slices": {"edge": {"min": {"accuracy": 0}}}}, "edge.min.accuracy lowered"),
        (ACCURACY | regression(), ACCURACY, "gate.regression removed"),
        (regression(), regression(margin=0.2), "margin raised from 0.05 to 0.2"),
        (regression(), regression(miss_rate=0.2), "miss_rate raised"),
        (regression(), regression(score_drop=1), "score_drop raised"),
        (regression(max_rise={"cost": 0}), regression(), "max_rise.cost removed"),
        (regression(max_rise={"cost": 0}), regression(max_rise={"cost": 1}), "cost raised"),
        (regression(block_on_broken=True), regression(), "block_on_broken turned off"),
        (None, ACCURACY, "no longer needs every case to pass"),
        ({}, EDGE, "no longer needs every case to pass"),
    ],
)
def test_loosening_blocks_and_tightening_does_not(strict, loose, words):
    check = changes_check(changes(strict, loose))
    assert check.status == "block"
    assert words in check.reason
    assert changes_check(changes(loose, strict)) is None


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        (EDGE, ACCURACY | EDGE, "gate.min.accuracy"),
        ({"min": {"f1": 1}}, {"min": {"f1": 1}, "max": {"error_rate": 0.5}}, "gate.max.error_rate"),
        ({"min": {"f1": 1}}, {"min": {"f1": 1}} | EDGE, "gate.slices.edge"),
        (EDGE, EDGE | regression(), "gate.regression"),
    ],
)
def test_a_limit_that_lets_more_kinds_of_failure_through_loosens(old, new, key):
    assert changes(old, new).loosened == [
        f"{key} added, which tolerates failures that blocked before"
    ]
    assert not changes(EDGE, EDGE | {"max": {"error_rate": 0, "mean_cost": 1}}).loosened


def test_tagging_a_case_into_a_slice_loosens_if_it_had_to_pass():
    tagged = [Case("a", tags=("edge",))]
    assert "now tagged 'edge'" in changes(after=tagged).loosened[0]


def test_dropping_the_gate_loses_what_passing_does_not_imply():
    gate = ACCURACY | regression() | {"max": {"mean_cost": 1}}
    assert changes(gate, None).loosened == ["gate.max.mean_cost removed", "gate.regression removed"]


def test_turning_regression_on_loosens_only_for_a_release_that_passed_everything():
    assert changes(None, regression()).loosened
    assert not changes(None, regression(), outcome="fail").loosened


@pytest.mark.parametrize(
    ("strict", "loose", "words"),
    [
        ({"golden": "outage"}, {}, "no longer golden"),
        ({"golden": True}, {"golden": True, "min_pass_rate": 0.9}, "given a min_pass_rate"),
        ({"min_pass_rate": 0.9}, {"min_pass_rate": 0}, "with a lower min_pass_rate"),
        ({"tags": ("safety", "billing")}, {}, "no longer tagged 'safety'"),
        ({"tags": ("edge",)}, {"tags": ("billing",)}, "no longer tagged 'edge'"),
    ],
)
def test_demoting_a_case_blocks_and_promoting_does_not(strict, loose, words):
    strict, loose = [Case("a", **strict)], [Case("a", **loose)]
    assert changes(before=strict, after=loose).loosened == [f"1 case {words} (a)"]
    assert changes(ACCURACY | EDGE, ACCURACY | EDGE, loose, strict).loosened == []


def test_a_new_golden_may_bring_a_pass_rate():
    assert not changes(after=[Case("a", golden=True, min_pass_rate=0.9)]).loosened
