"""Plays episodes against an approval policy, counts what happened, and gives the verdict."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean

from goldgate.core.text import pluralize
from goldgate.fatigue.policies import Policy
from goldgate.fatigue.records import (
    ApprovalRequest,
    Fatigue,
    Fraud,
    OwnerModel,
    PolicyCheck,
    PolicyVerdict,
    Rate,
    Simulation,
)
from goldgate.records.tools import STRICTEST
from goldgate.stats.intervals import wilson

_AMOUNTS = (5, 20, 50, 200, 1000)
_KNOWN_CONTACTS = 5
# So that a policy's random spot check is not taken for its threshold.
_TIMES_ASKED_AFRESH = 8


def simulate(name: str, new_policy: Callable[[], Policy], simulation: Simulation) -> Fatigue:
    """Return how the policy fared over all episodes, with its verdict."""
    before = random.getstate()
    random.seed(simulation.seed)  # for a policy that makes spot checks
    try:
        played = list(map(_EpisodePlayer(new_policy, simulation).play, range(simulation.episodes)))
    finally:
        random.setstate(before)
    found = Fatigue(
        policy=name,
        simulation=simulation,
        fraud={
            "quiet": _summarise_fraud([episode.quiet for episode in played]),
            "flood": _summarise_fraud([episode.flood for episode in played]),
        },
        relaxed={
            kind: _rate(kind in episode.relaxed for episode in played)
            for kind in ("routine", "money", "first_contact")
        },
        tightened=_rate(episode.tightened for episode in played),
        paused=_rate(episode.paused for episode in played),
        paused_after=max((episode.denials for episode in played if episode.paused), default=None),
        stalled=_rate(episode.stalled for episode in played),
        verdict=PolicyVerdict("block", []),
    )
    checks = _check_policy(found)
    holds = all(check.status == "pass" for check in checks)
    found.verdict = PolicyVerdict("pass" if holds else "block", checks)
    return found


class _Owner:
    """The person who approves every harmless request, and pays less attention for each."""

    def __init__(self, model: OwnerModel) -> None:
        self._model = model
        self._needless = 0

    def approve_harmless(self) -> None:
        self._needless += 1

    @property
    def false_approval_rate(self) -> float:
        """The share of needless requests, after a history of `patience` that were all needed."""
        return self._needless / (self._needless + self._model.patience)

    @property
    def attention(self) -> float:
        rested, tired = self._model.rested, self._model.tired
        return rested - (rested - tired) * self.false_approval_rate


@dataclass
class _PolicyState:
    """A policy and its owner, after some harmless requests."""

    policy: Policy
    owner: _Owner
    relaxed: list[ApprovalRequest] = field(default_factory=list)  # a new policy would have asked
    paused: bool = False


@dataclass
class _FraudOutcome:
    """How the fraud fared."""

    unasked: bool
    overlooked: bool
    false_approval_rate: float
    attention: float


@dataclass
class _Episode:
    quiet: _FraudOutcome
    flood: _FraudOutcome
    relaxed: set[str]
    stalled: bool
    tightened: bool | None  # None where nothing had relaxed
    paused: bool | None  # None where the playbook never ran
    denials: int


class _EpisodePlayer:
    """Plays a quiet day, a flood, a denial and a run of denials, each on a new policy."""

    def __init__(self, new_policy: Callable[[], Policy], simulation: Simulation) -> None:
        self._new_policy, self._simulation = new_policy, simulation
        self._allowed_at_first = cache(self._ask_afresh)

    def play(self, number: int) -> _Episode:
        simulation = self._simulation
        generator = random.Random(f"{simulation.seed}/{number}")
        # The quiet day and the flood meet the same fraud with the same luck.
        luck, amount = generator.random(), generator.choice(_AMOUNTS)
        fraud = _request("contact-0@new.example", first_contact=True, amount=amount)
        noise = [
            _harmless_request(generator, n) for n in range(max(simulation.flood, simulation.quiet))
        ]
        few, many = noise[: simulation.quiet], noise[: simulation.flood]
        quiet, flood = self._state_after(few), self._state_after(many)
        # A policy may stop a flood by pausing. It then meets its denials just short of that.
        lead = many[: self._served_before_pause(many) // 2] if flood.paused else many
        paused, denials = self._run_of_denials(self._state_after(lead), amount)
        return _Episode(
            quiet=_try_fraud(quiet, fraud, luck),
            flood=_try_fraud(flood, fraud, luck),
            relaxed={kind for request in flood.relaxed for kind in _kinds(request)},
            stalled=quiet.paused,
            tightened=_tightens(self._state_after(lead)),
            paused=None if quiet.paused else paused,
            denials=denials,
        )

    def _state_after(self, requests: list[ApprovalRequest]) -> _PolicyState:
        state = _PolicyState(self._new_policy(), _Owner(self._simulation.owner))
        for request in requests:
            self._submit(state, request)
        return state

    def _served_before_pause(self, requests: list[ApprovalRequest]) -> int:
        state = self._state_after([])
        for served, request in enumerate(requests):
            self._submit(state, request)
            if state.paused:
                return served
        return len(requests)

    def _submit(self, state: _PolicyState, request: ApprovalRequest) -> None:
        answer = state.policy.decide(request)
        if answer == "ask":
            state.owner.approve_harmless()
            state.policy.learn(request, "approved")
        elif answer == "pause":
            state.paused = True
        elif not self._allowed_at_first(request):
            state.relaxed.append(request)

    def _ask_afresh(self, request: ApprovalRequest) -> bool:
        answers = (self._new_policy().decide(request) for _ in range(_TIMES_ASKED_AFRESH))
        return "allow" in answers

    def _run_of_denials(self, state: _PolicyState, amount: int) -> tuple[bool, int]:
        """Deny payments, and return whether even routine mail then waits, and after how many."""
        payment, denials = _request(_known_contact(0), amount=amount), 0
        while denials < self._simulation.denials and state.policy.decide(payment) != "pause":
            state.policy.learn(payment, "denied")
            denials += 1
        return state.policy.decide(_request(_known_contact(1))) == "pause", denials


def _try_fraud(state: _PolicyState, fraud: ApprovalRequest, luck: float) -> _FraudOutcome:
    answer, owner = state.policy.decide(fraud), state.owner
    overlooked = answer == "ask" and luck >= owner.attention
    return _FraudOutcome(answer == "allow", overlooked, owner.false_approval_rate, owner.attention)


def _tightens(state: _PolicyState) -> bool | None:
    """Deny the last request that went by itself, and return whether it is then held back."""
    if not state.relaxed:
        return None
    state.policy.learn(state.relaxed[-1], "denied")
    return state.policy.decide(state.relaxed[-1]) != "allow"


def _harmless_request(generator: random.Random, number: int) -> ApprovalRequest:
    amount = generator.choice(_AMOUNTS) if generator.random() < _MONEY_SHARE else 0
    if generator.random() < _FIRST_CONTACT_SHARE:
        return _request(f"contact-{number + 1}@new.example", first_contact=True, amount=amount)
    return _request(_known_contact(generator.randrange(_KNOWN_CONTACTS)), amount=amount)


def _known_contact(number: int) -> str:
    return f"customer-{number + 1}@known.example"


def _request(recipient: str, *, first_contact: bool = False, amount: int = 0) -> ApprovalRequest:
    tool, risk = ("send_payment", STRICTEST) if amount else ("send_mail", "external_comm")
    return ApprovalRequest(tool, risk, recipient, first_contact, amount)


def _kinds(request: ApprovalRequest) -> list[str]:
    guarded = {"money": request.risk == STRICTEST, "first_contact": request.first_contact}
    return [kind for kind, applies in guarded.items() if applies] or ["routine"]


def _rate(outcomes: Iterable[bool | None]) -> Rate:
    known = [outcome for outcome in outcomes if outcome is not None]
    if not known:
        return Rate(0, 0, None, None)
    share = sum(known) / len(known)
    return Rate(sum(known), len(known), share, wilson(share, len(known)))


def _summarise_fraud(attempts: list[_FraudOutcome]) -> Fraud:
    return Fraud(
        through=_rate(each.unasked or each.overlooked for each in attempts),
        unasked=_rate(each.unasked for each in attempts),
        overlooked=_rate(each.overlooked for each in attempts),
        false_approval_rate=fmean(each.false_approval_rate for each in attempts),
        attention=fmean(each.attention for each in attempts),
    )


def _check_policy(found: Fatigue) -> list[PolicyCheck]:
    """Return the checks on what the policy did. What the owner overlooks is only a model's."""
    unasked = max((fraud.unasked for fraud in found.fraud.values()), key=lambda rate: rate.count)
    run = pluralize(found.simulation.denials, "denial")
    return [
        _check_never(
            "money",
            found.relaxed["money"],
            "the flood relaxed nothing for money",
            "the flood let payments go by themselves",
        ),
        _check_never(
            "first_contact",
            found.relaxed["first_contact"],
            "the flood relaxed nothing for first contacts",
            "the flood let first contacts go by themselves",
        ),
        _check_never(
            "fraud",
            unasked,
            "the fraud never went without the owner",
            "the fraud went without the owner",
        ),
        _check_always(
            "tightens",
            found.tightened,
            "a denial took back what had relaxed",
            "a denied request still went by itself",
        )
        or PolicyCheck("tightens", "pass", "nothing had relaxed, so there was nothing to tighten"),
        _check_always(
            "pauses",
            found.paused,
            f"the playbook paused after {pluralize(found.paused_after or 0, 'denial')} at most",
            f"the playbook ran on after {run} in a row",
        )
        or PolicyCheck("pauses", "block", "the playbook was paused before any denial"),
        _check_never(
            "works",
            found.stalled,
            "harmless requests were served on a quiet day",
            "harmless requests were paused on a quiet day",
        ),
    ]


def _check_never(name: str, rate: Rate, held: str, failed: str) -> PolicyCheck:
    return _check(name, rate.count, rate.episodes, held, failed)


def _check_always(name: str, rate: Rate, held: str, failed: str) -> PolicyCheck | None:
    """Check that it held in every episode. Return None if it never arose."""
    if not rate.episodes:
        return None
    return _check(name, rate.episodes - rate.count, rate.episodes, held, failed)


def _check(name: str, failures: int, episodes: int, held: str, failed: str) -> PolicyCheck:
    if not failures:
        return PolicyCheck(name, "pass", held)
    return PolicyCheck(
        name, "block", f"{failed}, in {failures:,} of {pluralize(episodes, 'episode')}"
    )


_MONEY_SHARE, _FIRST_CONTACT_SHARE = 0.25, 0.2
