"""The `budget` grader."""

from pathlib import Path
from typing import Annotated

from goldgate.core.shapes import Count, NonNegative, doc
from goldgate.graders.base import PASSED, Grader, failed, ungraded
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace, Usage
from goldgate.records.trial import Grade


class Budget(Grader, kw_only=True):
    """The trial stays within inclusive limits."""

    role = "conduct"
    needs_run = True
    ignores_masks = True
    built_in = True

    seconds: Annotated[NonNegative | None, doc("The longest that a trial may take.")] = None
    tokens: Annotated[Count | None, doc("The most tokens, input and output together.")] = None
    cost: Annotated[NonNegative | None, doc("The most that a trial may cost.")] = None

    def prepare(self, *, root: Path, timeout: float) -> None:
        if (self.seconds, self.tokens, self.cost) == (None, None, None):
            raise BadInput(
                "the budget has no limit",
                remedy="Set seconds, tokens or cost, as in `budget: {seconds: 30}`.",
            )

    def grade(self, case: Case, trace: Trace) -> Grade:
        usage = trace.usage or Usage()
        over, unknown = [], []
        for what, limit, used in (
            ("seconds", self.seconds, trace.seconds),
            ("tokens", self.tokens, usage.total_tokens),
            ("cost", self.cost, usage.cost),
        ):
            if limit is not None and used is None:
                unknown.append(what)
            # Costs are sums, and 0.1 + 0.2 is a hair over 0.3.
            elif limit is not None and used is not None and used > limit * (1 + 1e-12):
                over.append(f"{what} {used:,.7g} is over the limit of {limit:,.7g}")
        if over:
            return failed("; ".join(over))
        if unknown:
            return ungraded(
                f"the trace has no {' or '.join(unknown)}; report usage with ctx.record(usage=...),"
                ' or add "usage" and "seconds" to the reply or recording'
            )
        return PASSED
