import json
from datetime import timedelta

import pytest
from vendor import Raw, Says
from vendor_formats import OpenAI

import goldgate
from goldgate.gate import baseline_file
from goldgate.records.baseline import BASELINE_FILE, recordings_path
from goldgate.run.recordings import today
from tests.run.test_replay import CASES, REPEATS, Shop, make_agent, reply_to

CALLS = 2 * REPEATS  # of the model, for one case's new recordings


class Renewing(Shop):
    def renew(self, agent=None, **options):
        self.vendor.requests.clear()
        self.baseline = self.suite(agent).baseline(store=self.store, **options)
        goldgate.write_baseline(self.baseline, BASELINE_FILE)
        return len(self.vendor.requests)

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}


@pytest.fixture
def shop(vendor, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vendor.reply = reply_to
    shop = Renewing(vendor, tmp_path / "store" / "runs.db")
    shop.folder, shop.keys["cases"] = tmp_path, CASES[2:8]
    shop.renew()
    return shop


def test_an_unchanged_agent_costs_nothing_and_changes_no_file(shop):
    before = shop.files()
    assert (shop.renew(), shop.files()) == (0, before)
    assert shop.renew(replay=False) == 6 * CALLS


def test_an_added_case_is_paid_for_and_a_corrected_one_is_regraded(shop):
    shop.keys["cases"] = [CASES[2] | {"expected": "lost"}, *CASES[3:9]]
    repeats = shop.baseline.cases["n2"].trials
    assert shop.renew() == 2 * repeats
    assert (shop.baseline.cases["n2"].passed, shop.baseline.cases["n2"].trials) == (0, repeats)
    assert (shop.gate().verdict.decision, shop.vendor.requests) == ("pass", [])


@pytest.mark.slow
def test_diverged_calls_replace_the_recordings_and_the_reference_stays(shop):
    reference, worse = shop.baseline.cases, make_agent(late="lost")
    assert shop.renew(worse) == REPEATS
    assert (shop.baseline.cases, len(shop.files())) == (reference, 2)
    assert (shop.gate(worse).verdict.decision, shop.vendor.requests) == ("pass", [])


@pytest.mark.slow
def test_a_gain_is_measured_afresh_on_the_cases_that_it_touches(shop):
    shop.keys["cases"] = CASES[:8]
    shop.renew(make_agent(late="lost"), accept_changes=True)
    assert shop.renew() == 3 * (REPEATS + 2 * shop.baseline.cases["n0"].trials)
    assert all(case.passed == case.trials for case in shop.baseline.cases.values())
    assert (shop.gate().verdict.decision, shop.vendor.requests) == ("pass", [])
    assert shop.gate(make_agent(late="lost")).verdict.decision == "block"


@pytest.mark.slow
def test_recordings_keep_their_age_and_are_made_anew_before_they_expire(shop, monkeypatch):
    first = today()
    for days, calls, recorded in ((20, 0, 0), (25, 6 * CALLS, 25)):
        for module in ("baseline", "run"):
            later = first + timedelta(days)
            monkeypatch.setattr(f"goldgate.{module}.recordings.today", lambda day=later: day)
        assert shop.renew() == calls
        assert shop.baseline.recordings.recorded == first + timedelta(recorded)


@pytest.mark.slow
def test_another_model_version_leaves_no_old_reply(shop):
    def newer(body):
        return Raw(json.dumps(OpenAI.whole(body, reply_to(body)) | {"model": "small-2"}))

    shop.vendor.reply = newer
    assert shop.renew(make_agent(late="lost")) >= 6 * CALLS
    assert shop.baseline.recordings.models == ["small-2"]


@pytest.mark.slow
def test_missing_recordings_are_made_anew_and_unwanted_ones_deleted(shop):
    recordings_path(shop.folder / BASELINE_FILE).unlink()
    assert (shop.renew(), len(shop.files())) == (6 * CALLS, 2)
    shop.keys["replay"] = False
    shop.renew()
    assert list(shop.files()) == [BASELINE_FILE]


@pytest.mark.slow
def test_stored_runs_keep_the_recordings_and_a_replayed_run_is_refused(shop):
    recordings = shop.baseline.recordings
    with pytest.raises(goldgate.BadInput, match="replayed the baseline's model calls"):
        shop.renew(from_runs=[shop.gate().id])
    shop.renew(from_runs=[shop.gate(gate=False, repeats=REPEATS).id])
    assert shop.baseline.recordings == recordings


def test_a_failed_write_leaves_both_files(shop, monkeypatch):
    def fail(*_):
        raise goldgate.BadInput("the disk is full")

    before = shop.files()
    monkeypatch.setattr(baseline_file, "write_atomically", fail)
    with pytest.raises(goldgate.BadInput, match="disk is full"):
        shop.renew(make_agent(late="lost"))
    assert shop.files() == before


@pytest.mark.slow
def test_a_renewal_does_not_pay_again_for_a_live_gate_that_passed(shop, monkeypatch):
    agent, reference = make_agent(prompt=lambda: "Help well."), shop.baseline.cases
    later = today() + timedelta(3)
    for module in ("baseline", "run"):
        monkeypatch.setattr(f"goldgate.{module}.recordings.today", lambda: later)
    gated = shop.gate(agent)
    reused = sum(trial.repeat < REPEATS for trial in gated.trials)
    assert (gated.verdict.decision, reused >= 6) == ("pass", True)
    assert shop.renew(agent) == 6 * CALLS - 2 * reused
    assert (shop.baseline.cases, shop.baseline.recordings.recorded) == (reference, later)
    assert (shop.gate(agent).verdict.decision, shop.vendor.requests) == ("pass", [])


@pytest.mark.slow
@pytest.mark.parametrize("why", ["blocked", "damaged", "--no-replay", "--accept-changes"])
def test_a_renewal_pays_where_it_may_not_use_the_gates_calls(shop, why):
    agent = make_agent(prompt=lambda: "Help well.")
    if why == "blocked":
        shop.vendor.reply = lambda _: Says("Down for repairs.")
    assert shop.gate(agent).verdict.decision == ("block" if why == "blocked" else "pass")
    shop.vendor.reply = reply_to
    if why == "damaged":
        (file,) = shop.folder.glob("store/gate-calls/*")
        file.write_bytes(file.read_bytes()[:-20])
    options = {"replay": why != "--no-replay", "accept_changes": why == "--accept-changes"}
    assert shop.renew(agent, **options) == 2 * shop.baseline.recordings.trials
