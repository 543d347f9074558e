import asyncio
import subprocess

import pytest

from goldgate import load
from goldgate.calibration.calibrate import calibrate
from goldgate.core.shapes import convert
from goldgate.gate.changes import find_changes
from goldgate.records.baseline import Baseline
from goldgate.records.errors import BadInput
from goldgate.records.settings import GateSettings
from goldgate.suite.config import SuiteConfig


def save(suite):
    return asyncio.run(calibrate(SuiteConfig.read(suite), save=True))


def gate(**limits):
    return {"min": {"accuracy": 0.5}, "calibration": limits}


def outcome(suite):
    run = load(suite).run()
    check = next(check for check in run.verdict.checks if check.name.startswith("calibration."))
    return run, check.reason


@pytest.mark.slow
def test_a_judge_needs_a_calibration_of_its_present_form(recorded, vendor):
    vendor.reply = lambda body: {"reason": "As read.", "correct": "=sure" in str(body)}

    def suite(model="one", criteria="Is it right?"):
        judge = {"model": f"openai/{model}", "base_url": vendor.url, "criteria": criteria}
        return recorded(graders=[{"judge": judge}], gate=gate(max_false_pass_rate=0.25))

    run, reason = outcome(suite())
    assert run.verdict.decision == "inconclusive" and "--grader judge --save" in reason
    asked = len(vendor.requests)
    assert save(suite()).false_pass_rate == pytest.approx(10 / 45)
    assert len(vendor.requests) == asked

    run, _ = outcome(suite())
    assert run.verdict.decision == "pass"
    assert run.metrics["corrected_accuracy"] == pytest.approx(0.55)
    assert run.intervals["corrected_accuracy"][0] < run.intervals["accuracy"][0]
    for change in ({"model": "two"}, {"criteria": "Is it kind?"}):
        run, reason = outcome(suite(**change))
        assert run.verdict.decision == "inconclusive" and "changed" in reason
        assert "corrected_accuracy" not in run.metrics


@pytest.mark.parametrize(
    ("limits", "decision"),
    [
        ({"max_false_pass_rate": 10 / 45, "min_kappa": 0.6, "min_labels": 100}, "pass"),
        ({"max_false_pass_rate": 0.2}, "block"),
        ({"max_false_fail_rate": 0.05}, "block"),
        ({"min_kappa": 0.8}, "block"),
        ({"min_labels": 101}, "inconclusive"),
    ],
)
def test_limits(recorded, limits, decision):
    suite = recorded(gate=gate(graders=["contains"], **limits))
    save(suite)
    assert load(suite).run().verdict.decision == decision


@pytest.mark.parametrize("limits", [{}, {"graders": ["judge"]}])
def test_a_requirement_that_would_check_nothing_is_refused(recorded, limits):
    with pytest.raises(BadInput, match=r"gate\.calibration"):
        load(recorded(gate=gate(**limits))).run()


@pytest.mark.parametrize(
    ("new", "loosened"),
    [
        ({"max_false_pass_rate": 0.05, "min_kappa": 0.7, "min_labels": 50}, 0),
        ({"max_false_pass_rate": 0.2, "min_kappa": 0.6}, 1),
        ({"min_kappa": 0.5, "min_labels": 5, "graders": ["rubric"]}, 4),
        (None, 1),
    ],
)
def test_relaxing_it_is_a_loosened_gate(new, loosened):
    old = gate(max_false_pass_rate=0.1, min_kappa=0.6)
    then = Baseline(suite="s", agent="", graders="", gate=old, cases={})
    now = convert(old | {"calibration": new}, GateSettings)
    changes = find_changes(then, cases=[], hashes=[], graders="", gate=now, accepted=False)
    assert len(changes.loosened) == loosened


def test_a_pull_request_cannot_renew_its_own_calibration(recorded, monkeypatch):
    def git(*args):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *who, *args], cwd=suite.parent, check=True, capture_output=True)

    def commit():
        git("add", ".")
        git("commit", "--no-gpg-sign", "-m", "work")

    suite = recorded(gate=gate(graders=["contains"]))
    git("init", "-b", "main")
    commit()
    git("switch", "-c", "change")
    save(suite)
    commit()
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    run, reason = outcome(suite)
    assert run.verdict.decision == "inconclusive" and "--accept " in reason
    own_id = reason.partition("--accept ")[2][:12]
    assert load(suite).run(accept=own_id).verdict.decision == "pass"
    assert load(suite).run(accept_changes=True).verdict.decision == "pass"
    git("branch", "-f", "main")
    assert outcome(suite)[0].verdict.decision == "pass"
