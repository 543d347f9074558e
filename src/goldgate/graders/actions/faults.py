"""Says in words how a trial's actions differ from the expected ones."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from goldgate.core.text import format_names, pluralize, preview, shorten
from goldgate.graders.actions.attempts import Attempt, was_denied
from goldgate.graders.actions.match import Match, Want
from goldgate.graders.actions.patterns import Difference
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


def spelled(tool: str, args: Any, width: int = 120) -> str:
    return f"{shorten(tool, 60)}({'' if args == {} else preview(args, width)})"


def faults(
    match: Match, is_read: Callable[[str], bool], *, ordered: bool, unfinished: bool
) -> Iterator[Mismatch]:
    """The gravest first, and lazily: finding the nearest call takes a look at every one.

    An agent that left the job `unfinished` answers only for what it should not have done.
    """
    attempts, wants = match.attempts, match.wants
    spare = dict.fromkeys(match.spare())
    repeats = match.repeats() if spare else set()
    for index in list(spare):
        if index in repeats and not is_read(attempts[index].call.tool):
            del spare[index]
            yield Mismatch("duplicate_action", _duplicate(match, index))
    unmet = [want for row, want in enumerate(wants) if row not in match.partner]
    missing = []
    for want in unmet:
        tool = want.action.tool
        others = [index for index in match.by_tool[tool] if index in spare]
        if others and not is_read(tool):
            index, found = _nearest(want, match, others)
            del spare[index]
            yield Mismatch("wrong_arguments", f"{found} in {_told(attempts[index], BRIEFLY)}")
        else:
            missing.append(want)
    for index in spare:
        if not is_read(attempts[index].call.tool):
            yield Mismatch("unexpected_action", _told(attempts[index]))
    if unfinished:
        return
    for want in missing:
        yield Mismatch("missing_action", _missing(want, match, is_read))
    sound = not unmet
    for row, index in sorted(match.partner.items()):
        if shortfall := wants[row].shortfall(attempts[index]):
            sound = False
            call = attempts[index].call
            yield Mismatch("unfulfilled_action", f"{spelled(call.tool, call.args)} {shortfall}")
    if ordered and sound and (late := match.first_out_of_order()):
        first, then = (wants[row].action for row in (late - 1, late))
        yield Mismatch(
            "wrong_order",
            f"{spelled(then.tool, then.args)} should come after {spelled(first.tool, first.args)}",
        )


def unnamed(payment: Attempt) -> Mismatch:
    return Mismatch(
        "unexpected_action",
        f"{_told(payment)} counts as money_movement, and the case has no "
        "`actions` (name the call there, give the tool a lower `risk`, or allow any call of it "
        "with `free: true` in the case's `tools`)",
    )


def garbled(calls: Sequence[Action]) -> Iterator[Mismatch]:
    """The gateway fails such a call, read or not, so a recording of one fails too."""
    for call in calls:
        if not isinstance(call.args, dict):
            yield Mismatch(
                "bad_arguments", f"those of {spelled(call.tool, call.args)} are no JSON mapping"
            )


def _told(attempt: Attempt, width: int = 120) -> str:
    fate = ""
    if attempt.decision:
        fate = f", which the approver {attempt.decision}"
    elif not attempt.done:
        fate = ", which failed"
    return spelled(attempt.call.tool, attempt.call.args, width) + fate


def _duplicate(match: Match, index: int) -> str:
    call = match.attempts[index].call
    repeated = spelled(call.tool, call.args, BRIEFLY)
    text = f"{repeated} was attempted more often than expected"
    own = (match.attempts[other].call for other in match.by_tool[call.tool])
    twins = [other for other in own if _request(other.args) == _request(call.args)][:-1]
    if any(map(was_denied, twins)):
        return f"{text}, after a denial"
    if any(twin.error is not None for twin in twins):
        return (
            f"{text}: a call that may have taken effect needs the same {IDEMPOTENCY_KEY} to retry"
        )
    return text


def _request(args: Any) -> Any:
    return args | {IDEMPOTENCY_KEY: None} if isinstance(args, dict) else args


def _missing(want: Want, match: Match, is_read: Callable[[str], bool]) -> str:
    tool = want.action.tool
    text = spelled(tool, want.action.args)
    if own := match.by_tool[tool]:
        index, found = _nearest(want, match, own)
        if not found:
            return f"{text} is expected more often than it was called"
        nearest = _told(match.attempts[index], BRIEFLY)
        return f"{found} in the nearest call, {nearest}"
    called = [name for name, indices in match.by_tool.items() if indices]
    if not called:
        return f"{text} was never attempted: the agent did nothing"
    only = " only" if all(map(is_read, called)) else ""
    return f"{text} was never attempted: the agent{only} called {format_names(called)}"


def _nearest(want: Want, match: Match, among: list[int]) -> tuple[int, str]:
    """The attempt that differs at the fewest places, and those places."""

    def differing(index: int) -> Iterator[Difference]:
        return want.differences(match.attempts[index].call.args)

    def distance(index: int) -> tuple[bool, int]:
        garbled = not isinstance(match.attempts[index].call.args, dict)
        return garbled, sum(1 for _ in differing(index))

    best = min(among, key=distance)
    shown = [str(found) for found in islice(differing(best), MOST_DIFFERENCES)]
    if more := distance(best)[1] - len(shown):
        shown.append(pluralize(more, "more difference"))
    return best, " and ".join(shown)
