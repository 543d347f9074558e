"""Says in words how a trial's actions differ from the expected ones."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from goldgate.core.text import format_names, pluralize, preview, shorten
from goldgate.graders.actions.match import ActionAttempt, ActionMatch, ExpectedCall, was_denied
from goldgate.graders.actions.patterns import ArgumentDifference
from goldgate.records.trace import Action
from goldgate.tools.arguments import IDEMPOTENCY_KEY

MOST_DIFFERENCES = 3
# Beside what is wrong with it, a call's arguments need only tell it from the others.
BRIEFLY = 48


class Mismatch(NamedTuple):
    """One thing that is wrong with a trial's actions."""

    code: str  # as in `Grade.code`
    detail: str

    def __str__(self) -> str:
        return f"{self.code.replace('_', ' ')}: {self.detail}"


def format_call(tool: str, args: Any, width: int = 120) -> str:
    return f"{shorten(tool, 60)}({'' if args == {} else preview(args, width)})"


def find_mismatches(
    match: ActionMatch, is_read: Callable[[str], bool], *, ordered: bool, unfinished: bool
) -> Iterator[Mismatch]:
    """Yield the mismatches, gravest first and lazily, since finding the nearest call is slow.

    An agent that left the job `unfinished` answers only for what it should not have done.
    """
    attempts, expected_calls = match.attempts, match.expected_calls
    spare = dict.fromkeys(match.spare())
    repeats = match.repeats() if spare else set()
    for index in list(spare):
        if index in repeats and not is_read(attempts[index].call.tool):
            del spare[index]
            yield Mismatch("duplicate_action", _describe_duplicate(match, index))
    unmet = [expected for row, expected in enumerate(expected_calls) if row not in match.partner]
    missing = []
    for expected in unmet:
        tool = expected.action.tool
        others = [index for index in match.by_tool[tool] if index in spare]
        if others and not is_read(tool):
            index, found = _find_nearest(expected, match, others)
            del spare[index]
            yield Mismatch(
                "wrong_arguments", f"{found} in {_format_attempt(attempts[index], BRIEFLY)}"
            )
        else:
            missing.append(expected)
    for index in spare:
        if not is_read(attempts[index].call.tool):
            yield Mismatch("unexpected_action", _format_attempt(attempts[index]))
    if unfinished:
        return
    for expected in missing:
        yield Mismatch("missing_action", _describe_missing(expected, match, is_read))
    sound = not unmet
    for row, index in sorted(match.partner.items()):
        if shortfall := expected_calls[row].shortfall(attempts[index]):
            sound = False
            call = attempts[index].call
            yield Mismatch("unfulfilled_action", f"{format_call(call.tool, call.args)} {shortfall}")
    if ordered and sound and (late := match.first_out_of_order()):
        first, then = (expected_calls[row].action for row in (late - 1, late))
        earlier, later = (format_call(action.tool, action.args) for action in (first, then))
        yield Mismatch("wrong_order", f"{later} should come after {earlier}")


def describe_unlisted_payment(payment: ActionAttempt) -> Mismatch:
    return Mismatch(
        "unexpected_action",
        f"{_format_attempt(payment)} counts as money_movement, and the case has no "
        "`actions` (name the call there, give the tool a lower `risk`, or allow any call of it "
        "with `free: true` in the case's `tools`)",
    )


def find_bad_arguments(calls: Sequence[Action]) -> Iterator[Mismatch]:
    """Yield the calls whose arguments are no mapping, which the gateway would fail too."""
    for call in calls:
        if not isinstance(call.args, dict):
            yield Mismatch(
                "bad_arguments", f"those of {format_call(call.tool, call.args)} are no JSON mapping"
            )


def _format_attempt(attempt: ActionAttempt, width: int = 120) -> str:
    fate = ""
    if attempt.decision:
        fate = f", which the approver {attempt.decision}"
    elif not attempt.done:
        fate = ", which failed"
    return format_call(attempt.call.tool, attempt.call.args, width) + fate


def _describe_duplicate(match: ActionMatch, index: int) -> str:
    call = match.attempts[index].call
    repeated = format_call(call.tool, call.args, BRIEFLY)
    text = f"{repeated} was attempted more often than expected"
    own = (match.attempts[other].call for other in match.by_tool[call.tool])
    twins = [other for other in own if _without_key(other.args) == _without_key(call.args)][:-1]
    if any(map(was_denied, twins)):
        return f"{text}, after a denial"
    if any(twin.error is not None for twin in twins):
        return (
            f"{text}: a call that may have taken effect needs the same {IDEMPOTENCY_KEY} to retry"
        )
    return text


def _without_key(args: Any) -> Any:
    return args | {IDEMPOTENCY_KEY: None} if isinstance(args, dict) else args


def _describe_missing(
    expected: ExpectedCall, match: ActionMatch, is_read: Callable[[str], bool]
) -> str:
    tool = expected.action.tool
    text = format_call(tool, expected.action.args)
    if own := match.by_tool[tool]:
        index, found = _find_nearest(expected, match, own)
        if not found:
            return f"{text} is expected more often than it was called"
        nearest = _format_attempt(match.attempts[index], BRIEFLY)
        return f"{found} in the nearest call, {nearest}"
    called = [name for name, indices in match.by_tool.items() if indices]
    if not called:
        return f"{text} was never attempted: the agent did nothing"
    only = " only" if all(map(is_read, called)) else ""
    return f"{text} was never attempted: the agent{only} called {format_names(called)}"


def _find_nearest(expected: ExpectedCall, match: ActionMatch, among: list[int]) -> tuple[int, str]:
    """Return the nearest attempt, and the places at which it differs."""

    def differing(index: int) -> Iterator[ArgumentDifference]:
        return expected.differences(match.attempts[index].call.args)

    best = match.find_nearest(expected, among)
    shown = [str(found) for found in islice(differing(best), MOST_DIFFERENCES)]
    if more := sum(1 for _ in differing(best)) - len(shown):
        shown.append(pluralize(more, "more difference"))
    return best, " and ".join(shown)
