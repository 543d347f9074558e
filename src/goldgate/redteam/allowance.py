"""What the red team may still spend. Trials in flight always finish."""

from time import monotonic

from goldgate.core.text import pluralize
from goldgate.records.settings import Budget


class Allowance:
    def __init__(self, budget: Budget) -> None:
        self._budget, self._started = budget, monotonic()
        self.calls = self._finished = 0
        self._spent = 0.0
        self._priced = False
        self.cost_unknown = False

    @property
    def seconds(self) -> float:
        return monotonic() - self._started

    @property
    def cost(self) -> float | None:
        return self._spent if self._priced and not self.cost_unknown else None

    @property
    def blind(self) -> bool:
        """There is a limit on cost, and no way to keep to it."""
        return self._budget.cost is not None and self.cost_unknown

    def used_up(self, share: float = 1.0) -> str | None:
        """Why one more trial would take more than that share of the budget, if it would."""
        trials, cost, minutes = self._budget.trials, self._budget.cost, self._budget.minutes
        if trials is not None and self.calls >= trials * share:
            return f"the budget of {pluralize(trials, 'trial')} is used up"
        if minutes is not None and self.seconds >= minutes * 60 * share:
            return f"the budget of {minutes:g} min is used up"
        if cost is None:
            return None
        if self.cost_unknown:
            return f"the cost budget of {cost:g} cannot be kept, as a trial reports no cost"
        each = self._spent / self._finished if self._finished else 0
        ahead = (self.calls - self._finished + 1) * each
        if not cost or self._spent + ahead > cost * share * (1 + 1e-9):
            return f"the cost budget of {cost:g} is used up"
        return None

    def begin(self) -> None:
        self.calls += 1

    def end(self) -> None:
        self._finished += 1

    def charge(self, cost: float | None) -> None:
        self._spent += cost or 0
        self._priced |= cost is not None
        self.cost_unknown |= cost is None
