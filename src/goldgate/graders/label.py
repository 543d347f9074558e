"""The `label` grader."""

from goldgate.graders.base import PASSED, Grader, failed, ungraded
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade


class Label(Grader, kw_only=True):
    """The trace's `label`, a verdict from a person or a benchmark, is the grade."""

    role = "verdict"
    reads_label = True
    needs_run = True
    grades_production = False
    ignores_masks = True
    built_in = True

    def grade(self, case: Case, trace: Trace) -> Grade:
        if trace.label is None:
            return ungraded('the trace has no label; record it with "label": true or false')
        return PASSED if trace.label else failed("the recorded verdict on this trace is false")

    def reads_key(self, key: str) -> bool:
        return True
