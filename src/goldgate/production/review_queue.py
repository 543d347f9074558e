"""What a person should look at next: every failure, and a seeded random sample of the rest.

A queue takes from each stratum in turn, so the part that was worked is always a valid sample.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from goldgate.core.times import DAY, iso
from goldgate.core.values import digest
from goldgate.production.denials import classify_denial, is_suspect
from goldgate.production.disagreements import group_reviews
from goldgate.production.figures import read_period, split_recent
from goldgate.production.records import ObservedTrace, Signals, find_cause
from goldgate.production.store.traces import ProductionStore
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import MONTH, MonitorSettings, Settings
from goldgate.records.trace import Trace
from goldgate.records.trial import Review, Trial
from goldgate.stats.correction import take_turns
from goldgate.store.runs import Store, StoredRun

ONE_PASS_IN = 10
FEWEST_PASSES = 10  # of a run, if it has that many
FEWEST_USUAL = 60  # of production's recent traces that are not suspect, and of the earlier ones
_HEAD = 100  # a trace from further back in the queue was picked by a person, not by chance


class QueuedTrial(NamedTuple):
    """A trial to review. Its weight is the number of trials that it stands for."""

    position: int
    trial: Trial
    weight: float


class QueuedTrace(NamedTuple):
    """A production trace to review, with why it was chosen."""

    observed: ObservedTrace
    why: str
    suspect: bool
    drawn: bool  # by the queue, so its review stands for others of its stratum


class _Stratum(NamedTuple):
    span: tuple[float, float]
    suspect: bool
    size: int  # without the traces whose verdict came from elsewhere
    reviewed: int

    def count_waiting(self) -> int:
        wanted = self.size if self.suspect else max(FEWEST_USUAL, self.size // ONE_PASS_IN)
        return max(0, min(wanted, self.size) - self.reviewed)


class RunQueue:
    """A run's trials to review, in random order, so that a part of it is a fair sample."""

    def __init__(self, store: Store, stored: StoredRun) -> None:
        self.stored = stored
        self._production = ProductionStore(store, stored.record.suite)
        run = stored.record.id
        # The gate reruns what fails, so those trials would only repeat a failure.
        trials = sorted(
            (pair for pair in stored.trials() if not pair[1].rerun),
            key=lambda pair: _seeded_number(run, pair[1].case, pair[1].repeat),
        )
        passes = [pair for pair in trials if pair[1].outcome == "pass"]
        drawn = passes[: max(FEWEST_PASSES, len(passes) // ONE_PASS_IN)]
        strata: dict[str, list[QueuedTrial]] = defaultdict(list)
        for position, trial in trials:
            if trial.outcome != "pass":
                strata[trial.outcome].append(QueuedTrial(position, trial, 1))
        strata["pass"] = [QueuedTrial(*pair, len(passes) / len(drawn)) for pair in drawn]
        # One of each outcome comes first, so that none stays unseen.
        rest = [item for stratum in strata.values() for item in stratum[1:]]
        self.items = [stratum[0] for stratum in strata.values() if stratum] + sorted(
            rest, key=lambda i: _seeded_number("order", run, i.trial.case, i.trial.repeat)
        )

    def waiting(self) -> list[QueuedTrial]:
        """Return the trials that have no verdict yet."""
        done = self.stored.verdicts()
        return [item for item in self.items if (item.trial.case, item.trial.repeat) not in done]

    def find(self, case: str, repeat: int) -> QueuedTrial:
        for item in self.items:
            if (item.trial.case, item.trial.repeat) == (case, repeat):
                return item
        if review := self.stored.verdicts().get((case, repeat)):  # drawn before the run went on
            for position, trial in self.stored.trials():
                if (trial.case, trial.repeat) == (case, repeat):
                    return QueuedTrial(position, trial, review.weight)
        raise BadInput(
            f"the queue of run {self.stored.record.id} does not hold '{case}'",
            remedy="It holds the failures and a random sample of the passes.",
        )

    def evidence(self, item: QueuedTrial) -> tuple[Case, Trace]:
        """Return the case and the trace that a reviewer judges the trial by."""
        case, _ = next(islice(self.stored.cases(), item.position, None))
        return case, self.stored.trace(item.position, item.trial.repeat)

    def record(self, item: QueuedTrial, **fields: Any) -> None:
        review = Review(
            run=self.stored.record.id,
            case=item.trial.case,
            repeat=item.trial.repeat,
            time=iso(timespec="milliseconds"),
            weight=item.weight,
            **fields,
        )
        self._production.add_reviews([review])


class ProductionQueue:
    """The last 30 days' traces that have no verdict yet: some of every stratum first."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._name = settings.name
        self._settings = settings.monitor or MonitorSettings()
        self._production = ProductionStore(store, self._name)

    def waiting(self, most: int = _HEAD) -> list[QueuedTrace]:
        """Return the next traces, in the order in which to hand them out."""
        found = self._production.get_all(self._draw(most))
        return [self._describe(observed, drawn=True) for observed in found]

    def find(self, trace_id: str, *, picked: bool = False) -> QueuedTrace:
        """Return any trace for review. One that a person `picked` stands only for itself."""
        observed = self._production.get(trace_id)
        if observed is None:
            raise BadInput(f"there is no trace '{trace_id}'", remedy="It may have been purged.")
        if observed.correct is not None:
            return self._describe(observed, drawn=any(one.drawn for one in observed.reviews))
        return self._describe(observed, drawn=not picked and observed.trace.id in self._draw(_HEAD))

    def record(self, item: QueuedTrace, **fields: Any) -> None:
        now = iso(timespec="milliseconds")
        review = Review(trace=item.observed.trace.id, time=now, drawn=item.drawn, **fields)
        self._production.add_reviews([review])

    def count_causes(self) -> dict[str, int]:
        """Count the last 30 days' traces by the cause that stands, the commonest first."""
        now = time.time()
        month = read_period(self._production.sums(), now - MONTH * DAY, now)
        return _rank_causes((signals.cause, n) for signals, n in month.each())

    def _draw(self, most: int) -> list[str]:
        now = time.time()
        start = now - MONTH * DAY
        month = read_period(self._production.sums(), start, now)
        strata = [
            self._measure_stratum(span, part, suspect=suspect)
            for span, part in zip(split_recent(start, now), month.parts, strict=True)
            for suspect in (True, False)
        ]
        excused = {s.reasons for s, _ in month.each() if not is_suspect(s, self._settings)}
        turns = list(islice(_list_turns(strata), most))
        ids = {
            stratum: iter(
                self._production.draw(
                    *stratum.span,
                    suspect=stratum.suspect,
                    excused=list(filter(None, excused)),
                    limit=wanted,
                )
            )
            for stratum, wanted in Counter(turns).items()
        }
        return [id for stratum in turns for id in islice(ids[stratum], 1)]

    def _measure_stratum(
        self, span: tuple[float, float], counts: Counter[Signals], *, suspect: bool
    ) -> _Stratum:
        own = {s: n for s, n in counts.items() if is_suspect(s, self._settings) == suspect}
        reviewed = sum(n for signals, n in own.items() if signals.drawn)
        unreviewed = sum(n for signals, n in own.items() if signals.correct is None)
        return _Stratum(span, suspect, reviewed + unreviewed, reviewed)

    def _describe(self, observed: ObservedTrace, *, drawn: bool) -> QueuedTrace:
        failure = self._describe_failure(observed)
        why = failure or ("Drawn at random" if drawn else "Picked by you")
        return QueuedTrace(observed, why, failure is not None, drawn)

    def _describe_failure(self, observed: ObservedTrace) -> str | None:
        for action in observed.trace.actions or ():
            if not (approval := action.approval) or approval.decision == "approved":
                continue
            if classify_denial(approval.reason, self._settings) != "preference":
                return (
                    f"{action.tool} was {approval.decision}: {approval.reason or 'no reason given'}"
                )
        if observed.trace.error or observed.trace.failure:
            return f"The agent failed: {observed.trace.error or observed.trace.failure}"
        failed = [grade.grader for grade in observed.grades if grade.status == "fail"]
        return f"Failed by {', '.join(failed)}" if failed else None


def count_run_causes(stored: StoredRun) -> dict[str, int]:
    """Count a run's trials by the cause that stands, the commonest first."""
    by_trial = group_reviews(stored.reviews())
    return _rank_causes((find_cause(reviews), 1) for reviews in by_trial.values())


def _list_turns(strata: list[_Stratum]) -> Iterator[_Stratum]:
    """Yield a stratum for each trace that is waiting, in the queue's order."""
    left = [stratum.count_waiting() for stratum in strata]
    sizes = [stratum.size if n else 0 for stratum, n in zip(strata, left, strict=True)]
    for at in take_turns(sizes, [stratum.reviewed for stratum in strata]):
        if left[at]:
            left[at] -= 1
            yield strata[at]
        elif not any(left):
            return


def _rank_causes(counts: Iterable[tuple[str | None, int]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for cause, n in counts:
        if cause:
            totals[cause] += n
    return dict(sorted(totals.items(), key=lambda item: (-item[1], item[0])))


def _seeded_number(*key: object) -> int:
    """Return a random number that depends only on the key, so a restart draws nothing new."""
    return int(digest(repr(key).encode())[:12], 16)
