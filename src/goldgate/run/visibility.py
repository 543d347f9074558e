"""Decides whether a trial that showed no call did nothing, or acted where we cannot see."""

from collections.abc import Callable, Sequence

from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.run.finished_trace import confirm_idle, is_silent, read_silence, shows_actions


class Visibility:
    """Whether one run can see what its agent does.

    `seen_earlier` looks in the baseline and in other runs, and is asked only if that is needed.
    """

    def __init__(
        self, grading: Grading, *, has_tools: bool, seen_earlier: Callable[[], bool]
    ) -> None:
        self.seen = False
        self._grading, self._has_tools = grading, has_tools
        self._seen_earlier: Callable[[], bool] | None = seen_earlier

    def matters_to(self, case: Case) -> bool:
        """False where there is no tool, and nothing asks what the agent did."""
        if self._has_tools or case.tools or case.actions is not None:
            return True
        return any(step.grader.needs_actions for step in self._grading.graders_for(case))

    def is_needed_by(self, cases: Sequence[Case]) -> bool:
        """Whether a grader of these cases may look at more than the answer."""
        steps = (step for case in cases for step in self._grading.applicable_graders(case))
        return any(step.role != "answer" or step.grader.costly for step in steps)

    def settle(self, case: Case, trace: Trace) -> bool:
        """Fills in the trace's actions. Returns False if they depend on trials yet to come."""
        self.seen = self.seen or shows_actions(trace)
        if not (trace.silent or (trace.others and is_silent(trace))):
            return True
        if not self.matters_to(case):
            read_silence(trace, as_idle=True)
            return True
        if not self.seen and self._seen_earlier:
            self.seen, self._seen_earlier = self._seen_earlier(), None
        if self.seen:
            confirm_idle(trace)
        else:
            read_silence(trace, as_idle=False)
        return self.seen
