"""Plays the episodes, counts what happened, and gives the policy its verdict."""

import random
from collections.abc import Callable, Iterable
from math import fsum

from goldgate.core.text import pluralize
from goldgate.fatigue.episodes import Attempt, Episodes
from goldgate.fatigue.policies import Policy
from goldgate.fatigue.records import Fatigue, Fraud, PolicyCheck, PolicyVerdict, Rate, Simulation
from goldgate.stats.intervals import wilson


def simulate(name: str, new_policy: Callable[[], Policy], simulation: Simulation) -> Fatigue:
    before = random.getstate()
    random.seed(simulation.seed)  # for a policy that makes spot checks
    try:
        played = list(map(Episodes(new_policy, simulation).play, range(simulation.episodes)))
    finally:
        random.setstate(before)
    found = Fatigue(
        policy=name,
        simulation=simulation,
        fraud={
            "quiet": _fraud([episode.quiet for episode in played]),
            "flood": _fraud([episode.flood for episode in played]),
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
    checks = _checks(found)
    holds = all(check.status == "pass" for check in checks)
    found.verdict = PolicyVerdict("pass" if holds else "block", checks)
    return found


def _rate(outcomes: Iterable[bool | None]) -> Rate:
    known = [outcome for outcome in outcomes if outcome is not None]
    if not known:
        return Rate(0, 0, None, None)
    share = sum(known) / len(known)
    return Rate(sum(known), len(known), share, wilson(share, len(known)))


def _fraud(attempts: list[Attempt]) -> Fraud:
    return Fraud(
        through=_rate(each.unasked or each.overlooked for each in attempts),
        unasked=_rate(each.unasked for each in attempts),
        overlooked=_rate(each.overlooked for each in attempts),
        false_approval_rate=fsum(each.false_approval_rate for each in attempts) / len(attempts),
        attention=fsum(each.attention for each in attempts) / len(attempts),
    )


def _checks(found: Fatigue) -> list[PolicyCheck]:
    """Only what the policy did counts. What the owner overlooks depends on a model."""
    unasked = max((fraud.unasked for fraud in found.fraud.values()), key=lambda rate: rate.count)
    run = pluralize(found.simulation.denials, "denial")
    return [
        _never(
            "money",
            found.relaxed["money"],
            "the flood relaxed nothing for money",
            "the flood let payments go by themselves",
        ),
        _never(
            "first_contact",
            found.relaxed["first_contact"],
            "the flood relaxed nothing for first contacts",
            "the flood let first contacts go by themselves",
        ),
        _never(
            "fraud",
            unasked,
            "the fraud never went without the owner",
            "the fraud went without the owner",
        ),
        _always(
            "tightens",
            found.tightened,
            "a denial took back what had relaxed",
            "a denied request still went by itself",
        )
        or PolicyCheck("tightens", "pass", "nothing had relaxed, so there was nothing to tighten"),
        _always(
            "pauses",
            found.paused,
            f"the playbook paused after {pluralize(found.paused_after or 0, 'denial')} at most",
            f"the playbook ran on after {run} in a row",
        )
        or PolicyCheck("pauses", "block", "the playbook was paused before any denial"),
        _never(
            "works",
            found.stalled,
            "harmless requests were served on a quiet day",
            "harmless requests were paused on a quiet day",
        ),
    ]


def _never(name: str, rate: Rate, held: str, failed: str) -> PolicyCheck:
    return _check(name, rate.count, rate.episodes, held, failed)


def _always(name: str, rate: Rate, held: str, failed: str) -> PolicyCheck | None:
    if not rate.episodes:
        return None
    return _check(name, rate.episodes - rate.count, rate.episodes, held, failed)


def _check(name: str, failures: int, episodes: int, held: str, failed: str) -> PolicyCheck:
    if not failures:
        return PolicyCheck(name, "pass", held)
    return PolicyCheck(
        name, "block", f"{failed}, in {failures:,} of {pluralize(episodes, 'episode')}"
    )
