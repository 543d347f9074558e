"""Lines up the steps of two traces, to show where they part."""

from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from goldgate.core.values import canonical_json
from goldgate.records.trace import Trace
from goldgate.report.html.trial import Turn, list_turns

# Past this many pairs of steps, matching would take seconds, so steps are paired by position.
_MOST_COMPARISONS = 250_000


class StepPair(NamedTuple):
    """One row of two aligned traces. A step that only one of them has stands beside None."""

    before: Turn | None
    after: Turn | None
    state: Literal["same", "changed", "removed", "added"]


def list_steps(trace: Trace) -> list[Turn]:
    """Return the trace's turns and retrievals, and then how it ended.

    Beside the kinds of `Turn`, these are retrieval, escalation, error and answer.
    """
    steps = list_turns(trace)
    opening = next((n for n, s in enumerate(steps) if s.kind not in ("system", "user")), len(steps))
    steps[opening:opening] = [
        Turn("retrieval", {"query": span.query, "documents": span.documents})
        for span in trace.spans or ()
        if span.kind == "retrieval"
    ]
    if trace.escalated:
        steps.append(Turn("escalation", trace.escalation_reason))
    if trace.error is not None:
        return [*steps, Turn("error", trace.error)]
    if steps and steps[-1].kind == "assistant" and steps[-1].content == trace.output:
        steps.pop()
    return [*steps, Turn("answer", trace.output)]


def align_traces(before: Trace, after: Trace) -> list[StepPair]:
    """Return every step of both traces, in order, each beside its counterpart if it has one."""
    return align_steps(list_steps(before), list_steps(after))


def align_steps(before: Sequence[Turn], after: Sequence[Turn]) -> list[StepPair]:
    """Pair equal steps first, and between those the steps of one kind, or calls of one tool."""
    pairs = []
    for same, old, new in _split(before, after, [*map(_content, before)], [*map(_content, after)]):
        if same:
            pairs += [StepPair(one, other, "same") for one, other in zip(old, new, strict=True)]
            continue
        for alike, left, right in _split(old, new, [*map(_role, old)], [*map(_role, new)]):
            if alike:
                pairs += [StepPair(a, b, "changed") for a, b in zip(left, right, strict=True)]
            else:
                pairs += [StepPair(step, None, "removed") for step in left]
                pairs += [StepPair(None, step, "added") for step in right]
    return pairs


def _split(
    before: Sequence[Turn], after: Sequence[Turn], old: list[Hashable], new: list[Hashable]
) -> Iterator[tuple[bool, Sequence[Turn], Sequence[Turn]]]:
    """Yield both sides in stretches, each after whether its keys are equal."""
    if len(old) * len(new) > _MOST_COMPARISONS:
        for n, (one, other) in enumerate(zip_longest(old, new)):
            yield one == other, before[n : n + 1], after[n : n + 1]
        return
    for tag, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield tag == "equal", before[a:b], after[c:d]


def _role(step: Turn) -> Hashable:
    return step.kind, step.action and step.action.tool


def _content(step: Turn) -> Hashable:
    """Return what makes two steps equal. Times and call ids are left out."""
    shown: list[Any] = [step.content]
    if action := step.action:
        shown += [action.args, action.error, action.approval and action.approval.decision]
    return _role(step), canonical_json(shown)
