"""What a run would take, as `run --dry-run --json` prints it. Unknown is None."""

from typing import Literal

import msgspec

Range = tuple[float, float]  # for the fewest and for the most trials


class Spending(msgspec.Struct):
    """Over the whole run."""

    # A stored run's figures, the size of the prompts, no call to pay for, or nothing to go by.
    basis: Literal["run", "prompts", "free"] | None = None
    tokens: Range | None = None
    cost: Range | None = None
    seconds: Range | None = None  # wall time, at the run's concurrency


class Estimate(msgspec.Struct, kw_only=True):
    suite: str
    cases: int
    trials: tuple[int, int]  # they differ where the regression gate chooses
    concurrency: int
    agent: Spending
    judges: Spending
    cost: Range | None  # of both
    run: str | None  # the stored run that figures come from
    warnings: list[str]
