"""Makes a small case and trace of one turn of a conversation, so that any grader can check it."""

from msgspec.structs import replace

from goldgate.records.case import Case, TurnCheck
from goldgate.records.trace import Trace


def case_of_turn(case: Case, check: TurnCheck) -> Case:
    """Return the case as far as that turn, with only what the turn expects."""
    return Case(
        case.id,
        case.input,
        check.expected,
        check.actions,
        graders=check.graders,
        tools=case.tools,
        turns=case.turns[: check.turn - isinstance(case.input, str)],
        expected_sources=check.expected_sources,
    )


def trace_of_turn(trace: Trace, number: int) -> Trace:
    """Return the trace as it was after that turn, with only that turn's reply and actions."""
    turns = (trace.turns or [])[:number]
    turn, first = turns[-1], turns[-2].actions if turns[:-1] else 0
    spans = [
        span if span.action_index is None else replace(span, action_index=span.action_index - first)
        for span in (trace.spans or ())[: turn.spans]
    ]
    return Trace(
        input=trace.input,
        output=turn.output,
        messages=trace.messages and trace.messages[: turn.messages],
        actions=trace.actions and trace.actions[first : turn.actions],
        seconds=turn.seconds,
        spans=spans or None,
        unknown_types=trace.unknown_types,
        turns=turns,
    )
