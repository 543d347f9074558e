"""A simulated agent whose trials can be recorded and replayed, and the gate on its changes.

A trial is a conversation of known length that calls some tools, and passes by chance. A change
touches some conversations at some point: all before it is replayed, and the rest is paid for.
"""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

from goldgate.gate.conclude import conclude
from goldgate.gate.regression.paired import should_pair
from goldgate.gate.regression.sequencer import sequential_test
from goldgate.records.baseline import Baseline, BaselineCase
from goldgate.records.case import Case
from goldgate.records.replay import Probe
from goldgate.records.results import Attempt, Results
from goldgate.records.settings import GateSettings, RegressionSettings
from goldgate.records.trial import Outcome, Trial
from simulated.agents import Rates
from simulated.gates import make_record, run_plan


class Conversation(NamedTuple):
    """One way that a case can go."""

    rate: float  # its chance to pass
    tokens: float
    after: dict[str, float]  # for each tool that it calls, the tokens after the first result


World = Sequence[Sequence[Conversation]]  # each case's, all as likely


class Recording(NamedTuple):
    conversation: Conversation
    passed: bool


Recordings = list[list[Recording]]  # each case's


class Change(NamedTuple):
    """A new version. With no `tool` it alters no request."""

    tool: str | None = None
    kept: float = 1.0  # the share of its chance to pass that a touched conversation keeps
    after_reply: bool = False  # the damage is done by code that alters no later request


class Gated(NamedTuple):
    results: Results
    tokens: float  # that were paid for
    paired: bool
    live: Mapping[tuple[int, int], Recording] = {}  # by case and repeat


PROMPT = "prompt"  # as a tool, it comes before every conversation's first request


def even_world(rates: Rates, touched: float, random: Random, *, by_case: bool = False) -> World:
    """Return cases of which a share of trials call the tool "tool" halfway through.

    They are any case's trials, or all those of some cases.
    """
    world = []
    chosen = set(random.sample(range(len(rates)), max(1, round(touched * len(rates)))))
    for case, rate in enumerate(rates):
        calling = 100 * (case in chosen) if by_case else round(100 * touched)
        plain = Conversation(rate, 1.0, {PROMPT: 1.0})
        through = Conversation(rate, 1.0, {PROMPT: 1.0, "tool": 0.5})
        world.append([through] * calling + [plain] * (100 - calling))
    return world


def accuracy_through(world: World, tool: str) -> float:
    """Return the part of the accuracy that is in conversations which call the tool."""
    return sum(sum(c.rate for c in own if tool in c.after) / len(own) for own in world) / len(world)


def draw(own: Sequence[Conversation], random: Random, change: Change | None = None) -> Recording:
    """Return one live trial of a case."""
    conversation = random.choice(own)
    kept = change.kept if change and change.tool in conversation.after else 1.0
    return Recording(conversation, random.random() < conversation.rate * kept)


def record(world: World, repeats: int, random: Random) -> Recordings:
    return [[draw(own, random) for _ in range(repeats)] for own in world]


def count(recordings: Recordings) -> Baseline:
    """Return the baseline whose reference is these trials."""
    cases = {
        str(case): BaselineCase("", sum(each.passed for each in own), len(own))
        for case, own in enumerate(recordings)
    }
    return Baseline(suite="", agent="", graders="", cases=cases)


def replay(recording: Recording, change: Change, random: Random) -> tuple[bool, float]:
    """Return whether the new version passes when it replays this trial, and the tokens paid.

    A trial that diverges is drawn afresh, which is the least that pairing can gain.
    """
    conversation = recording.conversation
    if change.tool is None or change.tool not in conversation.after:
        return recording.passed, 0.0
    if change.after_reply:
        return recording.passed and random.random() < change.kept, 0.0
    return random.random() < conversation.rate * change.kept, conversation.after[change.tool]


def gate_change(
    world: World,
    baseline: Baseline,
    recordings: Recordings,
    change: Change,
    margin: float,
    random: Random,
    attempts: Sequence[Attempt] = (),
    probing: Random | None = None,
) -> Gated:
    """Probe the recordings, and run the gate that goldgate chooses. With none it is all live.

    A generator of its own for `probing` gives live trials the same luck with or without recordings.
    """
    settings = RegressionSettings(margin=margin)
    ends = {
        (case, repeat): (each.passed, *replay(each, change, probing or random))
        for case, own in enumerate(recordings)
        for repeat, each in enumerate(own)
    }
    probes = [_probe(*slot, *end) for slot, end in ends.items()]
    if not should_pair(probes, len(probes), baseline, settings):
        probes, ends = [], {}
    paid, live = 0.0, {}

    def run(case: int, repeat: int) -> Trial:
        nonlocal paid
        if end := ends.get((case, repeat)):
            _, passed, tokens = end
        else:
            conversation, passed = live[case, repeat] = draw(world[case], random, change)
            tokens = conversation.tokens
        paid += tokens
        return Trial(str(case), repeat, _outcome(passed))

    cases, hashes = [Case(str(n)) for n in range(len(world))], [""] * len(world)
    run_record = make_record(margin, len(cases), random)
    run_record.probes, run_record.attempts = probes, list(attempts)
    gate = GateSettings(regression=settings)
    plan = sequential_test(
        gate, cases, hashes, baseline, rounds=1, seed=run_record.seed, probes=probes
    )
    assert plan
    trials = run_plan(plan, run, random)
    return Gated(conclude(run_record, cases, hashes, baseline, trials), paid, bool(probes), live)


def gate_against(world: World, change: Change, margin: float, random: Random) -> Gated:
    """Run both versions side by side, the new one replayed from the old, with no baseline."""
    cases, hashes = [Case(str(n)) for n in range(len(world))], [""] * len(world)
    run_record, gate = make_record(margin, len(cases), random), RegressionSettings(margin=margin)
    run_record.against = "main"
    recordings: Recordings = [[] for _ in cases]
    trials, paid = list[Trial](), 0.0
    slots = [(case, 0, False) for case in range(len(cases))]
    while slots:
        for case, repeat, rerun in slots:
            recordings[case].append(old := draw(world[case], random))
            passed, tokens = replay(old, change, random)
            paid += old.conversation.tokens + tokens
            run_record.probes.append(_probe(case, repeat, old.passed, passed, tokens))
            trials.append(Trial(str(case), repeat, _outcome(passed), rerun=rerun))
        plan = sequential_test(
            GateSettings(regression=gate),
            cases,
            hashes,
            count(recordings),
            rounds=1,
            seed=run_record.seed,
            probes=run_record.probes,
            growing=True,
        )
        assert plan
        plan.observe_all(trials)
        slots = list(iter(plan.next, None))
    return Gated(conclude(run_record, cases, hashes, count(recordings), trials), paid, True)


def _probe(case: int, repeat: int, before: bool, after: bool, paid: float) -> Probe:
    return Probe(str(case), repeat, _outcome(before), None if paid else _outcome(after))


def _outcome(passed: bool) -> Outcome:
    return "pass" if passed else "fail"
