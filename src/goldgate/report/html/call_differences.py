"""Holds a stored trace's tool calls against its case's, call by call, for a page to show."""

from itertools import islice
from pathlib import Path
from typing import Any

from goldgate.core.shapes import convert
from goldgate.graders.actions.attempts import attempts_in
from goldgate.graders.actions.grader import free_arguments, risks
from goldgate.graders.actions.match import Match, Want
from goldgate.graders.actions.patterns import Patterns, Undecided
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.expected import ExpectedAction
from goldgate.records.run import RunRecord
from goldgate.records.tools import READ_ONLY, ToolSettings
from goldgate.records.trace import Trace
from goldgate.report.html.trial import CallRow

MOST_DIFFERENCES = 8
MATCHER_SECONDS = 5


class CallDifferences:
    """Uses the tools' `risk` and `free`, and the grader's `exact`, as they were for the run."""

    def __init__(self, record: RunRecord) -> None:
        self._patterns = Patterns(root=Path(record.folder), timeout=MATCHER_SECONDS)
        self._graders = record.settings.get("graders") or []
        tools = record.settings.get("tools") or {}
        self._tools = {
            name: convert({key: tool.get(key) for key in ("risk", "free")}, ToolSettings)
            for name, tool in tools.items()
        }

    def rows(self, case: Case, trace: Trace) -> list[CallRow]:
        """Each expected call, then each call beyond them that could change something."""
        if case.actions is None:
            return []
        why = "Nothing shows what the agent did."
        if trace.actions is not None:
            exact = any(map(_is_exact, (*self._graders, *case.graders)))
            try:
                wants = [self._want(case, action, exact) for action in case.actions]
                return self._matched(case, Match(wants, attempts_in(trace.actions)))
            except (BadInput, Undecided) as error:
                why = f"The calls cannot be matched here: {error}"
        return [CallRow("unknown", want.tool, want.args, None, [why]) for want in case.actions]

    def _want(self, case: Case, action: ExpectedAction, exact: bool) -> Want:
        free = free_arguments(action.tool, self._tools, case.tools or {})
        return Want(action, self._patterns, exact, free)

    def _matched(self, case: Case, match: Match) -> list[CallRow]:
        risk = risks(case, self._tools)
        spare = dict.fromkeys(match.spare())
        rows = []
        for number, want in enumerate(match.wants):
            tool, args = want.action.tool, want.action.args
            if number in match.partner:
                attempt = match.attempts[match.partner[number]]
                notes = [short] if (short := want.shortfall(attempt)) else []
                state = "unfulfilled" if notes else "matched"
                rows.append(CallRow(state, tool, args, attempt.position, notes))
                continue
            near = {
                index: list(want.differences(match.attempts[index].call.args))
                for index in match.by_tool[tool]
                if index in spare and risk(tool) != READ_ONLY  # another read is no mistake
            }
            if not near:
                rows.append(CallRow("missing", tool, args, None, []))
                continue
            index = min(near, key=lambda index: len(near[index]))
            del spare[index]
            notes = list(map(str, islice(near[index], MOST_DIFFERENCES)))
            position = match.attempts[index].position
            rows.append(CallRow("wrong arguments", tool, args, position, notes))
        return rows + [
            CallRow("unexpected", attempt.call.tool, attempt.call.args, attempt.position, [])
            for attempt in (match.attempts[index] for index in spare)
            if risk(attempt.call.tool) != READ_ONLY
        ]


def _is_exact(grader: Any) -> bool:
    options = grader.get("actions") if isinstance(grader, dict) else None
    return isinstance(options, dict) and options.get("exact") is True
