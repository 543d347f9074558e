"""Decides whether a trial that showed no call did nothing, or acted where we cannot see."""

from collections.abc import Callable, Sequence

from goldgate.graders.grading import Grading
from goldgate.records.case import Case
from goldgate.records.trace import Trace


def shows_actions(trace: Trace) -> bool:
    """Whether the trial reached the gateway or the proxy, or reported its actions."""
    return any(each.actions is not None and not each.silent for each in trace.on_each_fixture())


def is_silent(trace: Trace) -> bool:
    return any(each.silent for each in trace.on_each_fixture())


def read_silence(trace: Trace, *, as_idle: bool) -> None:
    """Sets the actions of a silent trace to none at all, or else to unseen."""
    for each in trace.on_each_fixture():
        if each.silent:
            each.actions = [] if as_idle else None


def confirm_idle(trace: Trace) -> None:
    """Records that a silent trial is known to have done nothing."""
    read_silence(trace, as_idle=True)
    for each in trace.on_each_fixture():
        each.silent = False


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
        return any(step.grader.needs_actions for step in self._grading.steps_for(case))

    def is_needed_by(self, cases: Sequence[Case]) -> bool:
        """Whether a grader of these cases may look at more than the answer."""
        steps = (step for case in cases for step in self._grading.steps_that_apply(case))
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
