"""What a person should look at next: every failure, and a seeded random sample of passes."""

import time
from itertools import chain, islice
from typing import Any, NamedTuple

from goldgate.core.times import DAY, iso
from goldgate.core.values import digest
from goldgate.production.figures import classify_denial
from goldgate.production.records import ObservedTrace
from goldgate.production.store.traces import ProductionStore
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import MonitorSettings, Settings
from goldgate.records.trace import Trace
from goldgate.records.trial import Review, Trial
from goldgate.store.runs import Store, StoredRun

ONE_PASS_IN = 10
FEWEST_PASSES = 10  # of a run, if it has that many
PRODUCTION_DAYS = 30
_LOOK_AT = 1000  # traces of each kind that still await a verdict, so that a page stays quick


class QueuedTrial(NamedTuple):
    """A trial to review. Its weight is the number of trials that it stands for."""

    position: int
    trial: Trial
    weight: float


class QueuedTrace(NamedTuple):
    """A production trace to review, with why it was chosen."""

    observed: ObservedTrace
    why: str
    weight: float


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
        items = [QueuedTrial(*pair, 1) for pair in trials if pair[1].outcome != "pass"]
        items += [QueuedTrial(*pair, len(passes) / len(drawn)) for pair in drawn]
        self.items = sorted(
            items, key=lambda i: _seeded_number("order", run, i.trial.case, i.trial.repeat)
        )

    def waiting(self) -> list[QueuedTrial]:
        """Return the trials that have no verdict yet."""
        done = self.stored.verdicts()
        return [item for item in self.items if (item.trial.case, item.trial.repeat) not in done]

    def find(self, case: str, repeat: int) -> QueuedTrial:
        for item in self.items:
            if (item.trial.case, item.trial.repeat) == (case, repeat):
                return item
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
    """The last 30 days' traces that have no verdict yet: failures first, newest first."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._name = settings.name
        self._settings = settings.monitor or MonitorSettings()
        self._production = ProductionStore(store, self._name)

    def waiting(self, most: int = 100) -> list[QueuedTrace]:
        since = time.time() - PRODUCTION_DAYS * DAY
        kinds = (
            self._production.each(only="denied", since=since),
            self._production.each(only="failed", since=since),
            self._production.each(only="unreviewed", since=since),
        )
        found: dict[str | None, QueuedTrace] = {}
        undecided = (islice((o for o in kind if o.correct is None), _LOOK_AT) for kind in kinds)
        for observed in chain.from_iterable(undecided):
            if item := self._draw(observed):
                found.setdefault(observed.trace.id, item)
            if len(found) == most:
                break
        return sorted(found.values(), key=lambda item: item.weight)

    def find(self, trace_id: str) -> QueuedTrace:
        """Return any trace for review. One that the queue did not draw stands for itself."""
        observed = self._production.get(trace_id)
        if observed is None:
            raise BadInput(f"there is no trace '{trace_id}'", remedy="It may have been purged.")
        return self._draw(observed) or QueuedTrace(observed, "Picked by you", 1)

    def record(self, item: QueuedTrace, **fields: Any) -> None:
        trace_id = item.observed.trace.id
        self._production.add_reviews(
            [
                Review(
                    trace=trace_id, time=iso(timespec="milliseconds"), weight=item.weight, **fields
                )
            ]
        )

    def _draw(self, observed: ObservedTrace) -> QueuedTrace | None:
        if why := self._describe_failure(observed):
            return QueuedTrace(observed, why, 1)
        if _seeded_number(self._name, observed.trace.id) % ONE_PASS_IN == 0:
            return QueuedTrace(observed, "Drawn at random", ONE_PASS_IN)
        return None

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


def _seeded_number(*key: object) -> int:
    """Return a random number that depends only on the key, so a restart draws nothing new."""
    return int(digest(repr(key).encode())[:12], 16)
