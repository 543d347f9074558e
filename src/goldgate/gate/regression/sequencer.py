"""Chooses trials until the comparison with the baseline is settled.

First come the golden cases and the design's order, until the accuracy test decides. Then come
reruns, which say whether a single case's failure or drop is noise. The accuracy test reads only
an unbroken start of the order, so a failure that returns fast waits for the trials before it.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import takewhile

from goldgate.gate.regression.accuracy import AccuracyTest
from goldgate.gate.regression.capacity import why_too_inaccurate, why_too_small
from goldgate.gate.regression.cases import CaseTests, SuspectedDrop
from goldgate.gate.regression.design import Design, split_error_rates
from goldgate.gate.regression.means import MeanCheck, check_mean_scores, check_rise
from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.settings import GateSettings, RegressionSettings
from goldgate.records.trial import Slot, Trial

_FEWEST_AHEAD = 4  # trials in flight when a decision is near; those behind it would be wasted
_GOLDEN_RERUNS = 3
_MOST_TIMES_THE_BASELINE = 10  # past that, new trials add next to nothing


class SequentialTest:
    """A run's plan that chooses each trial from the results so far.

    With no `seed` it chooses nothing, and `observe_all` decides.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        paired: list[int],
        baseline: Baseline,
        settings: RegressionSettings,
        *,
        rounds: int,
        seed: int | None,
    ) -> None:
        self.cases, self.paired, self.settings = cases, paired, settings
        self.before = before = [baseline.cases[cases[position].id] for position in paired]
        self._seed = seed
        self._scored = any(case.scores for case in before)
        self.rates = split_error_rates(settings, scores=self._scored)
        self.design = Design([(case.passed, case.trials) for case in before], settings.margin)
        self.too_small = why_too_inaccurate(self.design)
        if seed is not None:  # one look at a recording costs nothing, and may yet settle it
            self.too_small = why_too_small(self.design, settings, self.rates)
        self.accuracy = AccuracyTest(self.design, self.rates, rounds)
        self.case_tests = CaseTests(before, settings, self.rates.cases)
        self.failed_goldens: dict[int, None] = {}
        self.calls = 0
        self._index = {position: index for index, position in enumerate(paired)}
        self._trials: list[dict[int, Trial]] = [{} for _ in cases]
        self._taken: set[tuple[int, int]] = set()
        self._running = 0
        self._first_rounds = rounds * len(paired)
        self._most = self._first_rounds + _MOST_TIMES_THE_BASELINE * self.design.baseline_trials
        self._order = iter(()) if seed is None else self._slots(seed, rounds)
        self._drawn: list[tuple[int, int]] = []
        self._sent = 0
        # Outside the design's order: the goldens, so that a failure shows first, and new cases.
        self._required = deque(
            (position, repeat)
            for position in sorted(range(len(cases)), key=lambda p: not cases[p].golden)
            if _has_own_standard(cases[position]) or position not in self._index
            for repeat in range(max(rounds, cases[position].fewest_trials))
        )
        self._reruns: deque[tuple[int, int]] = deque()
        self._suspects: dict[int, list[SuspectedDrop]] = {}
        self._stale: set[int] = set()
        self._dropped: set[int] = set()

    @property
    def blocked(self) -> bool:
        if self.accuracy.decision == "pass":
            self._examine()
            return bool(self.failed_goldens or self._dropped)
        return bool(self.failed_goldens) or self.accuracy.decision == "block"

    @property
    def exhausted(self) -> bool:
        return self.accuracy.seen >= self._most

    def next(self) -> Slot | None:
        """Return the trial to start now, or None if there is none until another comes back."""
        if self.too_small:
            return None
        if self.blocked:
            return self._take(self._golden_reruns(), rerun=True)
        if slot := self._take(self._required, rerun=False):
            return slot
        if self.accuracy.decision is None:
            return self._next_in_order()
        return self._next_rerun() if self.accuracy.decision == "pass" else None

    def observe(self, position: int, trial: Trial) -> None:
        """Take in a finished trial of the case at this position."""
        slot = position, trial.repeat
        if slot in self._taken:
            self._running -= 1
        self._taken.add(slot)
        self._trials[position][trial.repeat] = trial
        self._stale.add(position)
        self.calls += 1
        case = self.cases[position]
        if case.golden and case.min_pass_rate is None and trial.outcome not in ("pass", "ungraded"):
            self.failed_goldens[position] = None
        test = self.accuracy
        # A block stays, but the trials that were in flight still temper the size of the drop.
        while test.decision in (None, "block") and (due := self._slot_at(test.seen)):
            result = self._trials[due[0]].get(due[1])
            if result is None or (test.decision and result.rerun):
                break
            test.add(self._index[due[0]], result.outcome)

    def observe_all(self, trials: Sequence[Trial]) -> None:
        """Take in a run's stored trials. With no seed, their number was fixed, so decide now."""
        positions = {case.id: position for position, case in enumerate(self.cases)}
        for trial in trials:
            self.observe(positions[trial.case], trial)
        if self._seed is not None:
            return
        outcomes = [[trial.outcome for trial in self.trials_of(p)] for p in self.paired]
        if all(outcomes):
            self.accuracy.look_once(outcomes)

    def trials_of(self, position: int) -> list[Trial]:
        """Return a case's trials, from its first repeat up to the first that has not come back."""
        own = self._trials[position]
        return [own[repeat] for repeat in takewhile(own.__contains__, range(len(own)))]

    def all_trials_of(self, position: int) -> list[Trial]:
        return list(self._trials[position].values())

    def suspects(self) -> Iterator[SuspectedDrop]:
        self._examine()
        return (suspect for _, own in sorted(self._suspects.items()) for suspect in own)

    def mean_checks(self) -> list[MeanCheck]:
        """Return the checks of the suite's mean amounts and scores."""
        limits, level = self.settings.max_rise, self.rates.amounts
        if not (limits or self._scored):
            return []
        trials = [self.trials_of(position) for position in self.paired]
        return [
            *(
                check_rise(name, most, level / len(limits), self.before, trials)
                for name, most in limits.items()
            ),
            *check_mean_scores(self.settings, self.rates.spread, self.before, trials),
        ]

    def _slots(self, seed: int, rounds: int) -> Iterator[tuple[int, int]]:
        repeats = [0] * len(self.paired)
        for index in self.design.order(seed, rounds):
            yield self.paired[index], repeats[index]
            repeats[index] += 1

    def _slot_at(self, place: int) -> tuple[int, int] | None:
        if place == len(self._drawn) and place < self._most and (slot := next(self._order, None)):
            self._drawn.append(slot)
        return self._drawn[place] if place < len(self._drawn) else None

    def _next_in_order(self) -> Slot | None:
        while slot := self._slot_at(self._sent):
            if self._sent >= self._first_rounds and slot not in self._taken:
                ahead = self._sent - self.accuracy.seen
                if ahead >= _FEWEST_AHEAD and ahead >= self.accuracy.trials_to_go() // 2:
                    return None
            self._sent += 1
            if taken := self._take(deque([slot]), rerun=False):
                return taken
        return None

    def _take(self, queue: deque[tuple[int, int]], *, rerun: bool) -> Slot | None:
        """Remove and return the queue's first slot that has not been started."""
        while queue:
            if (slot := queue.popleft()) not in self._taken:
                self._taken.add(slot)
                self._running += 1
                return *slot, rerun
        return None

    def _golden_reruns(self) -> deque[tuple[int, int]]:
        """Return the next rerun of each failed golden case.

        They go one at a time, since a single pass already shows that the case is flaky.
        """
        wanted: deque[tuple[int, int]] = deque()
        for position in self.failed_goldens:
            trials = self.trials_of(position)
            settled = len(trials) > _GOLDEN_RERUNS or self.cases[position].is_safety
            if not settled and all(t.outcome != "pass" for t in self.all_trials_of(position)):
                wanted.append((position, len(trials)))
        return wanted

    def _examine(self) -> None:
        """Test the cases that have new trials, and queue the reruns that they need."""
        stale, self._stale = self._stale, set()
        for position in sorted(filter(self._index.__contains__, stale)):
            found = list(self.case_tests.suspects(self._index[position], self.trials_of(position)))
            self._suspects[position] = found
            self._dropped.discard(position)
            for suspect in found:
                if suspect.blocks and suspect.shift.confirmed:
                    self._dropped.add(position)
                self._reruns.extend((position, repeat) for repeat in range(suspect.wants))

    def _next_rerun(self) -> Slot | None:
        if (slot := self._take(self._reruns, rerun=True)) or self._running:
            return slot
        means = self.mean_checks()
        if all(mean.check.status != "block" for mean in means):
            rounds = max((mean.wants for mean in means), default=0)
            self._reruns.extend((p, repeat) for repeat in range(rounds) for p in self.paired)
        return self._take(self._reruns, rerun=True)


def sequential_test(
    gate: GateSettings,
    cases: Sequence[Case],
    hashes: Sequence[str],
    baseline: Baseline,
    *,
    rounds: int,
    seed: int | None,
) -> SequentialTest | None:
    """Return the test on the cases that the baseline has unchanged.

    The result is None if the gate has no such test, or there is no such case.
    """
    paired = [
        position
        for position, case in enumerate(cases)
        if case.id in baseline.cases and baseline.cases[case.id].hash == hashes[position]
    ]
    if gate.regression is None or not paired:
        return None
    return SequentialTest(cases, paired, baseline, gate.regression, rounds=rounds, seed=seed)


def _has_own_standard(case: Case) -> bool:
    return bool(case.golden) or case.min_pass_rate is not None
