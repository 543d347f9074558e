"""Stops a plan at a number of trials, a cost or a time."""

from time import monotonic

from goldgate.core.text import pluralize
from goldgate.metrics.sample import cut_short
from goldgate.records.settings import Budget
from goldgate.records.trace import Trace
from goldgate.records.trial import Slot, Trial
from goldgate.run.executor import side_costs
from goldgate.run.plan import Plan


class BudgetedPlan:
    """Trials in flight always finish. A resumed run counts its earlier trials and their cost."""

    def __init__(self, plan: Plan, budget: Budget, *, live: bool, judged: bool) -> None:
        """A recording's own cost was spent long ago, so only a `live` agent's counts."""
        self._live, self._judged = live, judged
        self.reached: str | None = None  # set while a wanted trial is held back
        self._plan, self._budget = plan, budget
        self._started = monotonic()
        self._held: Slot | None = None
        self._running = self._finished = 0
        self._spent = 0.0
        self._cost_unknown = False

    def next(self) -> Slot | None:
        self._held = self._held or self._plan.next()
        self.reached = self._held and self._limit_reached()
        if self.reached or not self._held:
            return None
        self._running += 1
        slot, self._held = self._held, None
        return slot

    def observe(self, position: int, trial: Trial) -> None:
        self._running = max(0, self._running - 1)
        self._finished += 1
        costs = [grade.usage.cost for grade in trial.grades if grade.usage]
        # Where judges are paid, an agent that reports no usage at all is taken to be free.
        silent = trial.cost is None and (cut_short(trial) or (self._judged and not trial.tokens))
        if self._live and not silent:
            costs.append(trial.cost)
        self._spent += sum(cost or 0 for cost in costs)
        self._cost_unknown |= None in costs
        self._plan.observe(position, trial)

    def charge(self, trial: Trial, trace: Trace) -> None:
        """Counts what only the trace shows: costs beside the agent's, and a total with a gap."""
        if not self._live:
            return
        if trace.usage and trial.cost is None and not cut_short(trial):
            self._cost_unknown = True
        for each in trace.on_each_fixture():
            for cost in side_costs(each):
                self._spent += cost or 0
                self._cost_unknown |= cost is None

    def has_room(self) -> bool:
        """Whether the budget allows one more trial."""
        return self._limit_reached() is None

    def _limit_reached(self) -> str | None:
        trials, cost, minutes = self._budget.trials, self._budget.cost, self._budget.minutes
        if trials is not None and self._finished + self._running >= trials:
            return f"the budget of {pluralize(trials, 'trial')} is used up"
        if minutes is not None and monotonic() - self._started >= minutes * 60:
            return f"the budget of {minutes:g} min is used up"
        if cost is None:
            return None
        if self._cost_unknown:
            return f"the cost budget of {cost:g} cannot be kept, as a trial reports no cost"
        # The first trial goes alone, to learn what one costs; then those in flight are allowed for.
        each = self._spent / self._finished if self._finished else cost
        if not cost or self._spent + (self._running + 1) * each > cost * (1 + 1e-9):
            return f"the cost budget of {cost:g} is used up"
        return None
