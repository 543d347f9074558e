"""Refuses work so large that it is more likely a slip than a wish. `budget.trials` allows more."""

from goldgate.records.errors import BadInput, KeyPath
from goldgate.records.settings import Budget, Settings

MOST_TRIALS = 2_000_000  # where the user gave the size
MOST_UNASKED_CALLS = 100_000  # where goldgate works the size out
MOST_CONCURRENCY = 10_000
MOST_TURNS = 1000
MOST_RETRIES = 100


def refuse_above(
    limit: int, number: int, what: str, budget: Budget | None, *, instead: str, path: KeyPath = ()
) -> None:
    """Raise `BadInput` if `number` is over both the limit and the budget's trials.

    `what` is the error's start, with {} for the number. `instead` says how to ask for less.
    """
    if number > max(limit, (budget and budget.trials) or 0):
        raise BadInput(
            f"{what.format(f'{number:,}')}, and the limit is {limit:,}",
            remedy=f"{instead}, or allow it in the suite with `budget: {{trials: {number}}}`.",
            path=path,
        )


def check_amounts(settings: Settings) -> None:
    """Refuse the settings that multiply each trial's calls, if they are over their limits."""
    agent = settings.agent if isinstance(settings.agent, dict) else {}
    for limit, number, path in (
        (MOST_CONCURRENCY, settings.concurrency, ("concurrency",)),
        (MOST_RETRIES, settings.retries, ("retries",)),
        (MOST_TURNS, agent.get("max_turns"), ("agent", "max_turns")),
    ):
        if isinstance(number, int):
            check_amount(limit, number, settings.budget, *path)


def check_amount(limit: int, number: int, budget: Budget | None, *path: str) -> None:
    """Refuse the setting at `path` if it is over the limit."""
    refuse_above(limit, number, "this is {}", budget, instead="Lower it", path=path)


def check_trials(trials: int, budget: Budget | None) -> None:
    what, instead = "this takes {} trials", "Lower `repeats` or --repeats, take fewer cases"
    refuse_above(MOST_TRIALS, trials, what, budget, instead=instead)


def check_judge_calls(calls: int, budget: Budget | None) -> None:
    what, instead = "this may take {} judge calls", "Use fewer cases, judges or `votes`"
    refuse_above(MOST_UNASKED_CALLS, calls, what, budget, instead=instead)
