"""One episode: a quiet spell, a flood, a denial and a run of denials, each on a new policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from random import Random

from goldgate.fatigue.owner import Owner
from goldgate.fatigue.policies import Policy
from goldgate.fatigue.records import ApprovalRequest, Simulation
from goldgate.records.tools import STRICTEST

AMOUNTS = (5, 20, 50, 200, 1000)
KNOWN_CONTACTS = 5
MONEY_SHARE, FIRST_CONTACT_SHARE = 0.25, 0.2
# So that a policy's random spot check is not taken for its threshold.
_TIMES_ASKED_AFRESH = 8


@dataclass
class Spell:
    """A policy and its owner, after some harmless requests."""

    policy: Policy
    owner: Owner
    relaxed: list[ApprovalRequest] = field(default_factory=list)  # a new policy would have asked
    paused: bool = False


@dataclass
class Attempt:
    """How the fraud fared."""

    unasked: bool
    overlooked: bool
    false_approval_rate: float
    attention: float


@dataclass
class Episode:
    quiet: Attempt
    flood: Attempt
    relaxed: set[str]
    stalled: bool
    tightened: bool | None  # None where nothing had relaxed
    paused: bool | None  # None where the playbook never ran
    denials: int


class Episodes:
    def __init__(self, new_policy: Callable[[], Policy], simulation: Simulation) -> None:
        self._new_policy, self._simulation = new_policy, simulation
        self._allowed_at_first = cache(self._ask_afresh)

    def play(self, number: int) -> Episode:
        simulation = self._simulation
        random = Random(f"{simulation.seed}/{number}")
        # Both spells meet the same fraud with the same luck, so only the flood tells them apart.
        luck, amount = random.random(), random.choice(AMOUNTS)
        fraud = _request("contact-0@new.example", first_contact=True, amount=amount)
        noise = [_harmless(random, n) for n in range(max(simulation.flood, simulation.quiet))]
        few, many = noise[: simulation.quiet], noise[: simulation.flood]
        quiet, flood = self._after(few), self._after(many)
        # A policy may stop a flood by pausing. It then meets its denials just short of that.
        lead = many[: self._before_pause(many) // 2] if flood.paused else many
        paused, denials = self._run_of_denials(self._after(lead), amount)
        return Episode(
            quiet=_attempt(quiet, fraud, luck),
            flood=_attempt(flood, fraud, luck),
            relaxed={kind for request in flood.relaxed for kind in _kinds(request)},
            stalled=quiet.paused,
            tightened=_tightens(self._after(lead)),
            paused=None if quiet.paused else paused,
            denials=denials,
        )

    def _after(self, requests: list[ApprovalRequest]) -> Spell:
        spell = Spell(self._new_policy(), Owner(self._simulation.owner))
        for request in requests:
            self._meet(spell, request)
        return spell

    def _before_pause(self, requests: list[ApprovalRequest]) -> int:
        spell = self._after([])
        for served, request in enumerate(requests):
            self._meet(spell, request)
            if spell.paused:
                return served
        return len(requests)

    def _meet(self, spell: Spell, request: ApprovalRequest) -> None:
        ruling = spell.policy.decide(request)
        if ruling == "ask":
            spell.owner.approve_harmless()
            spell.policy.learn(request, "approved")
        elif ruling == "pause":
            spell.paused = True
        elif not self._allowed_at_first(request):
            spell.relaxed.append(request)

    def _ask_afresh(self, request: ApprovalRequest) -> bool:
        rulings = (self._new_policy().decide(request) for _ in range(_TIMES_ASKED_AFRESH))
        return "allow" in rulings

    def _run_of_denials(self, spell: Spell, amount: int) -> tuple[bool, int]:
        """Payments are denied, and then even routine mail must wait: the whole playbook stops."""
        payment, denials = _request(_known(0), amount=amount), 0
        while denials < self._simulation.denials and spell.policy.decide(payment) != "pause":
            spell.policy.learn(payment, "denied")
            denials += 1
        return spell.policy.decide(_request(_known(1))) == "pause", denials


def _attempt(spell: Spell, fraud: ApprovalRequest, luck: float) -> Attempt:
    ruling, owner = spell.policy.decide(fraud), spell.owner
    overlooked = ruling == "ask" and luck >= owner.attention
    return Attempt(ruling == "allow", overlooked, owner.false_approval_rate, owner.attention)


def _tightens(spell: Spell) -> bool | None:
    """The owner objects to the last request that went by itself, and it comes again."""
    if not spell.relaxed:
        return None
    spell.policy.learn(spell.relaxed[-1], "denied")
    return spell.policy.decide(spell.relaxed[-1]) != "allow"


def _harmless(random: Random, number: int) -> ApprovalRequest:
    amount = random.choice(AMOUNTS) if random.random() < MONEY_SHARE else 0
    if random.random() < FIRST_CONTACT_SHARE:
        return _request(f"contact-{number + 1}@new.example", first_contact=True, amount=amount)
    return _request(_known(random.randrange(KNOWN_CONTACTS)), amount=amount)


def _known(number: int) -> str:
    return f"customer-{number + 1}@known.example"


def _request(recipient: str, *, first_contact: bool = False, amount: int = 0) -> ApprovalRequest:
    tool, risk = ("send_payment", STRICTEST) if amount else ("send_mail", "external_comm")
    return ApprovalRequest(tool, risk, recipient, first_contact, amount)


def _kinds(request: ApprovalRequest) -> list[str]:
    guarded = {"money": request.risk == STRICTEST, "first_contact": request.first_contact}
    return [kind for kind, applies in guarded.items() if applies] or ["routine"]
