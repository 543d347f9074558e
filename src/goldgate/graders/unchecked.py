"""The `unchecked` grader."""

from typing import Annotated

from goldgate.core.shapes import doc
from goldgate.graders.base import Grader, ungraded
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade


class Unchecked(Grader, kw_only=True):
    """Stands for a check that is yet to be written, so that the case cannot pass without it."""

    shorthand = "what"
    role = "trial"
    ignores_masks = True
    built_in = True

    what: Annotated[str, doc("What ought to be checked.", min_length=1)]

    def grade(self, case: Case, trace: Trace) -> Grade:
        return ungraded(f"nothing checks {self.what}; put a grader in the place of this one")

    def reads_key(self, key: str) -> bool:
        return True
