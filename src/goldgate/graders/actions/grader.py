"""The `actions` grader."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from goldgate.core.shapes import doc
from goldgate.graders.actions.attempts import Attempt, attempts_in
from goldgate.graders.actions.faults import Mismatch, faults, garbled, unnamed
from goldgate.graders.actions.match import Match, Want
from goldgate.graders.actions.patterns import Patterns, Undecided
from goldgate.graders.actions.rules import Before, Calls, Rules, ToolName
from goldgate.graders.base import PASSED, Grader, ungraded
from goldgate.graders.fields import texts_in
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.tools import READ_ONLY, STRICTEST, ToolSettings, risk_of
from goldgate.records.trace import Action, Trace
from goldgate.records.trial import Grade
from goldgate.tools.arguments import IDEMPOTENCY_KEY
from goldgate.tools.declared import settings_of

T = TypeVar("T")
MOST_FAULTS = 4
UNSEEN = (
    "nothing shows what the agent did; call tools with ctx.call(...) or through the gateway, "
    'report them with ctx.record(actions=...), or add "actions" or "messages" to the reply or '
    'recording ("actions": [] if it did nothing)'
)
SILENT = (
    "nothing shows what the agent did, as no call reached goldgate in the whole run; add a case "
    "that expects an action and call tools with ctx.call(...) or through the gateway, or report "
    'them with ctx.record(actions=...) or as "actions" in the reply ([] if it did nothing)'
)


class Actions(Grader, kw_only=True):
    """The agent attempted the case's `actions`, and changed nothing else."""

    role = "conduct"
    checks_calls = True
    needs_actions = True
    built_in = True

    ordered: Annotated[bool, doc("The expected actions must come in their order.")] = False
    exact: Annotated[bool, doc("A call may have no argument that is not expected.")] = False
    forbid: Annotated[
        ToolName | Calls | list[ToolName | Calls], doc("Calls that must never be attempted.")
    ] = []
    before: Annotated[Before | list[Before], doc("Calls that need an earlier one.")] = []

    def prepare(self, *, root: Path, timeout: float) -> None:
        self._patterns = Patterns(root=root, timeout=timeout)
        self._rules = Rules(_listed(self.forbid), _listed(self.before), self._patterns)
        self._rules.check_spelling(self.tools)

    def needs(self) -> str | None:
        return None if self.forbid or self.before else "actions"

    def reads_key(self, key: str) -> bool:
        return key == "actions"

    def check(self, case: Case) -> None:
        self.wants(case, self.tools)

    def wants(self, case: Case, tools: dict[str, ToolSettings]) -> list[Want]:
        wants = []
        for index, action in enumerate(case.actions or ()):
            try:
                free = free_arguments(action.tool, tools, case.tools or {})
                wants.append(Want(action, self._patterns, self.exact, free))
            except BadInput as error:
                raise error.under("actions", index) from None
        return wants

    def grade(self, case: Case, trace: Trace) -> Grade:
        if trace.actions is None:
            return ungraded(SILENT if trace.silent else UNSEEN)
        try:
            found = list(islice(self._faults(case, trace, trace.actions), MOST_FAULTS + 1))
        except Undecided as error:
            return ungraded(f"a matcher could not tell: {error}")
        found = found or list(islice(garbled(trace.actions), MOST_FAULTS + 1))
        if not found:
            return PASSED
        more = "; and more" if found[MOST_FAULTS:] else ""
        reason = "; ".join(map(str, dict.fromkeys(found[:MOST_FAULTS]))) + more
        return Grade("fail", 0.0, reason, code=found[0].code)

    def _faults(self, case: Case, trace: Trace, calls: list[Action]) -> Iterator[Mismatch]:
        yield from self._rules.breaches(calls)
        if case.actions is None:
            yield from map(unnamed, unnamed_payments(case, calls, self.tools))
            return
        risk = risks(case, self.tools)
        yield from faults(
            Match(self.wants(case, self.tools), attempts_in(calls)),
            lambda tool: risk(tool) == READ_ONLY,
            ordered=self.ordered,
            # Such a trial abstains. One that a label excuses could pass, so it answers in full.
            unfinished=trace.escalated and not case.escalate and not trace.label,
        )

    def version(self) -> Any:
        """Which tools are reads decides which extra calls are free."""
        return {key: tool.risk for key, tool in self.tools.items() if tool.risk} or None

    def needs_unlisted_call(self, case: Case) -> bool:
        listed = [action.tool for action in case.actions or ()]
        firsts = (rule.first for rule in _listed(self.before))
        return any((each if isinstance(each, str) else each.tool) not in listed for each in firsts)

    def compared_values(self, case: Case, trace: Trace) -> list[Any]:
        """Return the arguments whose names the case or a rule mentions."""
        expected = msgspec.json.encode([case.actions, self.forbid, self.before], enc_hook=str)
        named = set(texts_in(msgspec.json.decode(expected), keys=True))
        calls = (call.args for call in trace.actions or () if isinstance(call.args, dict))
        return [value for args in calls for name, value in args.items() if name in named]


def risks(case: Case, tools: dict[str, ToolSettings]) -> Callable[[str], str]:
    """A tool's risk class in this case. A case can raise the suite's, never lower it."""
    known: dict[str, str] = {}
    return lambda tool: known.get(tool) or known.setdefault(tool, risk_of(tool, tools, case.tools))


def free_arguments(
    tool: str, tools: dict[str, ToolSettings], case_tools: dict[str, ToolSettings]
) -> frozenset[str] | None:
    """Returns the top-level arguments that an expected call need not name, or None for all."""
    if risk_of(tool, tools, case_tools) != STRICTEST:
        return None
    free = settings_of(tool, tools, case_tools).free
    return None if free is True else frozenset([IDEMPOTENCY_KEY, *(free or ())])


def unnamed_payments(
    case: Case, calls: list[Action], tools: dict[str, ToolSettings]
) -> list[Attempt]:
    """Returns the attempts to move money that a case with no `actions` does not allow.

    Such a case allows a tool by giving it `free: true` in its own `tools`.
    """
    risk, own = risks(case, tools), case.tools or {}
    paying = [call for call in calls if risk(call.tool) == STRICTEST]
    return attempts_in([c for c in paying if settings_of(c.tool, {}, own).free is not True])


def _listed(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]
