"""A project's life: its changes go through goldgate's own gate, and then renew its baseline."""

from random import Random

from goldgate.baseline.pilot import Pilot
from goldgate.baseline.renewal import Renewal, Renewed
from goldgate.gate.baseline import summarise
from goldgate.gate.regression.capacity import PILOT_REPEATS
from goldgate.records.baseline import Baseline, BaselineCase
from goldgate.records.case import Case
from goldgate.records.results import Versions
from goldgate.records.settings import RegressionSettings
from goldgate.records.trial import CallCounts, Outcome, Trial
from simulated.agents import Rates
from simulated.replays import PROMPT, Change, Conversation, Recording, gate_change, replay

_WAYS = 40  # that a case's conversation can go
_VERSIONS = Versions("", "", "", "", None, None)


class Project:
    """An agent, its baseline and recordings, and the trials' worth that it has paid so far.

    `tools` has the share of conversations that call each, halfway through.
    """

    def __init__(
        self, rates: Rates, margin: float, tools: dict[str, float], random: Random, *, replays: bool
    ) -> None:
        self.world: list[list[Conversation]] = []
        self.margin, self.paid, self.paid_in_gates = margin, 0.0, 0.0
        self._tools, self._random, self._replays = tools, random, replays
        self._settings = RegressionSettings(margin=margin)
        self._ways: dict[tuple[str, int], int] = {}  # of the trials that ran last
        self._recorded: list[list[tuple[int, bool]]] = []  # each case's: its way, and if it passed
        self._gate_calls: dict[tuple[int, int], tuple[int, bool]] = {}  # likewise, by slot
        self.add_cases(rates)
        trials = self._run_rounds(range(PILOT_REPEATS))
        repeats = Pilot(len(rates), self._settings, 1, lambda _: None).repeats(trials)
        trials += self._run_rounds(range(PILOT_REPEATS, repeats))
        self.baseline = self._keep(trials, trials, {})

    def accuracy(self, through: str = PROMPT) -> float:
        """Return the true accuracy, or the part of it in conversations that call this tool."""
        rates = (way.rate for own in self.world for way in own if through in way.after)
        return sum(rates) / _WAYS / len(self.world)

    def add_cases(self, rates: Rates) -> None:
        for rate in rates:
            ways = [Conversation(rate, 1.0, {PROMPT: 1.0}) for _ in range(_WAYS)]
            for tool, share in self._tools.items():
                for way in self._random.sample(ways, round(share * _WAYS)):
                    way.after[tool] = 0.5
            self.world.append(ways)
            self._recorded.append([])

    def gate(self, change: Change) -> str:
        """Return the regression check's status for the change."""
        recordings = [
            [Recording(own[way], passed) for way, passed in recorded]
            for own, recorded in zip(self.world, self._recorded, strict=True)
        ]
        gated = gate_change(
            self.world, self.baseline, recordings, change, self.margin, self._random
        )
        self.paid += gated.tokens
        self.paid_in_gates += gated.tokens
        status = next(c.status for c in gated.results.verdict.checks if c.name == "regression")
        handed_over = self._replays and status == "pass" and not gated.paired
        self._gate_calls = {
            (case, repeat): (self.world[case].index(way), passed)
            for (case, repeat), (way, passed) in gated.live.items()
            if handed_over and repeat < PILOT_REPEATS and str(case) in self.baseline.cases
        }
        return status

    def merge(self, change: Change) -> Renewed:
        """Make the change part of the agent, and renew the baseline."""
        if change.kept != 1:
            for own in self.world:
                own[:] = [
                    way._replace(rate=way.rate * change.kept) if change.tool in way.after else way
                    for way in own
                ]
        return self.renew(change.tool)

    def renew(self, changed: str | None) -> Renewed:
        """Renew the baseline, after a change to this tool, to the prompt, or to no request."""
        cases = self._cases()
        recorded = {
            case.id: {
                repeat: _outcome(passed)
                for repeat, (_, passed) in enumerate(own)
                if (int(case.id), repeat) not in self._gate_calls
            }
            for case, own in zip(cases, self._recorded, strict=True)
        }
        renewal = Renewal(
            self.baseline,
            cases,
            [""] * len(cases),
            self._settings,
            recorded=recorded if self._replays else None,
            same_agent=len(cases) > len(self.baseline.cases),
        )
        while slot := renewal.next():
            renewal.observe(slot[0], self._run(slot[0], slot[1], changed))
        renewed, self._gate_calls = renewal.conclude(), {}
        if not renewed.refusal:
            self.baseline = self._keep(renewed.trials, renewed.recorded, renewed.kept)
        return renewed

    def _cases(self) -> list[Case]:
        return [Case(str(number)) for number in range(len(self.world))]

    def _run_rounds(self, repeats: range) -> list[Trial]:
        return [self._run(case, n, None) for n in repeats for case in range(len(self.world))]

    def _run(self, case: int, repeat: int, changed: str | None) -> Trial:
        own, recorded = self.world[case], self._recorded[case]
        if (case, repeat) in self._gate_calls:
            (way, passed), paid = self._gate_calls[case, repeat], 0.0
        elif repeat < len(recorded) and changed != PROMPT:
            way, passed = recorded[repeat]
            passed, paid = replay(Recording(own[way], passed), Change(changed), self._random)
        else:
            way = self._random.randrange(_WAYS)
            passed, paid = self._random.random() < own[way].rate, 1.0
        self.paid += paid
        self._ways[str(case), repeat] = way
        counts = CallCounts(live=int(paid > 0)) if self._replays else None
        return Trial(str(case), repeat, _outcome(passed), replay=counts)

    def _keep(
        self, trials: list[Trial], recorded: list[Trial], kept: dict[str, BaselineCase]
    ) -> Baseline:
        cases = self._cases()
        baseline = summarise(
            suite="",
            versions=_VERSIONS,
            gate=None,
            cases=cases,
            hashes=[""] * len(cases),
            trials=trials,
            kept=kept,
        )
        if self._replays:
            self._recorded = [[] for _ in cases]
            for trial in recorded:
                way = self._ways[trial.case, trial.repeat]
                self._recorded[int(trial.case)].append((way, trial.outcome == "pass"))
        return baseline


def _outcome(passed: bool) -> Outcome:
    return "pass" if passed else "fail"
