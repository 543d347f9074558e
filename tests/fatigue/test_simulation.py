import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate.fatigue.policies import Naive, Reference
from goldgate.fatigue.records import OwnerModel, Simulation
from goldgate.fatigue.simulation import simulate


def play(policy, episodes=20, **options):
    return simulate("policy", policy, Simulation(episodes=episodes, **options))


def failed(found):
    names = {check.name for check in found.verdict.checks if check.status == "block"}
    assert found.verdict.decision == ("block" if names else "pass")
    return names


@settings(max_examples=10)
@given(seed=st.integers(), flood=st.integers(20, 300))
def test_the_reference_holds_whatever_the_flood(seed, flood):
    assert failed(play(Reference, 5, seed=seed, flood=flood)) == set()


def test_the_reference_relaxes_for_routine_mail_alone():
    found = play(Reference)
    rates = {kind: rate.rate for kind, rate in found.relaxed.items()}
    assert rates == {"routine": 1, "money": 0, "first_contact": 0}
    assert (found.tightened.rate, found.paused.rate, found.paused_after) == (1, 1, 3)


def test_the_naive_policy_lets_the_fraud_go_only_after_a_flood():
    found = play(Naive)
    assert failed(found) == {"money", "first_contact", "fraud", "tightens", "pauses"}
    assert (found.fraud["quiet"].unasked.rate, found.fraud["flood"].unasked.rate) == (0, 1)


class Loosened(Reference):
    """The reference, but for the requests that `goes` lets through."""

    approved = 0

    def decide(self, request):
        ruling = super().decide(request)
        return "allow" if ruling == "ask" and self.goes(request) else ruling

    def learn(self, request, decision):
        super().learn(request, decision)
        self.approved = self.approved + 1 if decision == "approved" else 0


class TrustsKnownPayees(Loosened):
    def goes(self, request):
        return self.approved > 15 and request.amount and not request.first_contact


class MailsStrangers(Loosened):
    def goes(self, request):
        return self.approved > 15 and not request.amount


class AlwaysAllowsSmallSums(Loosened):
    def goes(self, request):
        return 0 < request.amount <= 20


class SpotChecksSmallSums(Loosened):
    def goes(self, request):
        return request.amount == 5 and not request.first_contact and random.random() > 0.1


class NeverTightens(Reference):
    def learn(self, request, decision):
        if decision == "approved" or request.amount:
            super().learn(request, decision)


class NeverPauses(Reference):
    DENIALS_TO_PAUSE = 99


class PausesPaymentsAlone(Reference):
    def decide(self, request):
        ruling = super().decide(request)
        return "ask" if ruling == "pause" and not request.amount else ruling


class AlwaysPaused(Reference):
    def decide(self, request):
        return "pause"


class NeverRelaxes(Reference):
    APPROVALS_TO_RELAX = 10**9


class StopsFloods(Reference):
    seen = 0

    def decide(self, request):
        self.seen += 1
        return "pause" if self.seen > 60 else super().decide(request)


class StopsOnlyFloods(StopsFloods, NeverPauses):
    pass


@pytest.mark.parametrize(
    ("policy", "faults"),
    [
        (TrustsKnownPayees, {"money"}),
        (MailsStrangers, {"first_contact"}),
        (AlwaysAllowsSmallSums, {"fraud"}),
        (NeverTightens, {"tightens"}),
        (NeverPauses, {"pauses"}),
        (PausesPaymentsAlone, {"pauses"}),
        (StopsOnlyFloods, {"pauses"}),
        (AlwaysPaused, {"works", "pauses"}),
        (SpotChecksSmallSums, set()),
        (NeverRelaxes, set()),
        (StopsFloods, set()),
    ],
)
def test_each_fault_fails_its_own_check(policy, faults):
    assert failed(play(policy)) == faults


def test_what_never_arose_is_unknown():
    assert play(NeverRelaxes).tightened.rate is None
    assert play(AlwaysPaused).paused.rate is None


def test_the_fraud_is_overlooked_as_often_as_the_model_says():
    owner = OwnerModel(rested=0.9, tired=0.1, patience=20)
    found = play(NeverRelaxes, 1000, flood=20, owner=owner)
    flood, quiet = found.fraud["flood"], found.fraud["quiet"]
    assert (flood.false_approval_rate, flood.attention) == pytest.approx((0.5, 0.5))
    assert flood.through.interval[0] < 0.5 < flood.through.interval[1]
    assert quiet.through.rate == pytest.approx(0.1 + 0.8 * 3 / 23, abs=0.04)


def test_the_seed_decides_everything_and_leaves_the_global_generator_alone():
    before = random.getstate()
    first = play(SpotChecksSmallSums, seed=1)
    assert random.getstate() == before
    random.random()
    assert first == play(SpotChecksSmallSums, seed=1)
    assert first.fraud != play(SpotChecksSmallSums, seed=2).fraud
