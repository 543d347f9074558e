"""Two trials of a case as a page shows them: step beside step, with what differs marked."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from goldgate.core.secrets import redact
from goldgate.core.text import shorten
from goldgate.core.values import as_text, encode
from goldgate.records.trace import Action, Trace
from goldgate.records.trial import Outcome
from goldgate.report.html.alignment import StepPair, align_steps, align_traces
from goldgate.report.html.trial import CallRow, Detail, Turn, list_turns, pick_fixture
from goldgate.tracing.dialects import find_actions

_LONGEST_TEXT = 200_000
_MOST_FAULTS = 50
_CONTEXT = 80  # characters that stay in view on each side of a change
_MOST_COMPARISONS = 250_000  # of words; past it, all between the first and last change is marked
_WORDS = re.compile(r"\w+|\s+|.")
_NAMES = {"system": "System prompt", "user": "User", "assistant": "Agent", "other": "Message"}
_NAMES |= {"escalation": "Handed over to a person", "diff": "Changes to files"}


class Twin(NamedTuple):
    """A trial to show beside another. One from a baseline's recordings has no run."""

    label: str
    repeat: int
    outcome: Outcome
    read: Callable[[], Trace]
    run: str | None = None
    position: int = 0  # of its case in that run


class Piece(NamedTuple):
    text: str
    state: str  # same, changed, or folded where it is equal and far from a change


class Cell(NamedTuple):
    """One trace's step: its name, and its parts under their labels."""

    name: str
    is_call: bool
    parts: list[tuple[str, list[Piece]]]


class Row(NamedTuple):
    before: Cell | None
    after: Cell | None
    state: str  # as in `StepPair`
    mark: str | None  # what the case holds against the call on the right


class Stretch(NamedTuple):
    rows: list[Row]
    folded: bool

    @property
    def differing(self) -> int:
        return sum(row.state != "same" for row in self.rows)


def arrange_twins(twin: Twin, shown: Detail) -> list[Stretch]:
    """Return the aligned steps in stretches, with the equal ones folded.

    What lies between the first difference and the gravest wrong call is folded too, so that both
    are in view.
    """
    if twin.run:
        traces = _on_one_fixture(twin.read(), shown)
        diffs = ([Turn("diff", each.changes.diff)] if each.changes else [] for each in traces)
        pairs = align_traces(*traces) + align_steps(*diffs)
    else:
        pairs = align_steps(_list_model_steps(twin.read()), _list_model_steps(shown.trace))
    # The faults are those of the first fixture's calls.
    faults = shown.faults if pick_fixture(shown.trace, shown.trial) is shown.trace else []
    places = ((_find_place(fault, pairs), fault.state) for fault in faults[:_MOST_FAULTS])
    marks = {place: state for place, state in places if place is not None}
    rows = [_make_row(pair, marks.get(place)) for place, pair in enumerate(pairs)]
    first = next((n for n, row in enumerate(rows) if row.state != "same"), 0)
    wrong = next(iter(marks), 0)

    def is_folded(place: int) -> bool:
        return rows[place].state == "same" or first < place < wrong

    stretches = groupby(range(len(rows)), is_folded)
    return [Stretch([rows[place] for place in places], folded) for folded, places in stretches]


def _find_place(fault: CallRow, pairs: list[StepPair]) -> int | None:
    """Return the row that shows the fault, unless the other trial did just the same."""
    for place, (before, after, state) in enumerate(pairs):
        if fault.position is not None:
            if after and after.position == fault.position:
                return None if state == "same" else place
        elif state == "removed" and before and before.action and before.action.tool == fault.tool:
            return place
    return None


def pair_with_expected(fault: CallRow, trace: Trace) -> Row:
    """Return the expected call beside the one that was made, with only what is wrong marked."""
    made = None if fault.position is None else (trace.actions or [])[fault.position]
    due = (
        None if fault.state == "unexpected" else Turn("call", None, Action(fault.tool, fault.args))
    )
    pair = StepPair(due, Turn("call", None, made) if made else None, "changed")
    return _make_row(pair, fault.state, {(True, name) for name in fault.differing})


def _on_one_fixture(passed: Trace, shown: Detail) -> tuple[Trace, Trace]:
    """Return both traces on the fixture that the trial's reason names, if it ran on several."""
    trace = pick_fixture(shown.trace, shown.trial)
    return next((t for t in passed.on_each_fixture() if t.fixture == trace.fixture), passed), trace


def _list_model_steps(trace: Trace) -> list[Turn]:
    """Return only what a model was sent and said, which is all that a recording keeps."""
    turns = list_turns(replace(trace, actions=[_strip(call) for call in trace.actions or ()]))
    untold = sum(turn.kind == "call" for turn in turns) - len(find_actions(trace.messages or ()))
    told = turns[: len(turns) - untold]
    return [turn._replace(action=turn.action and _strip(turn.action)) for turn in told]


def _strip(call: Action) -> Action:
    return Action(call.tool, call.args)


def _make_row(pair: StepPair, mark: str | None, only: Container[object] | None = None) -> Row:
    """Return the pair with its changes marked: all, or those in the parts named by `only`."""
    before, after = (dict(_list_parts(step)) if step else {} for step in pair[:2])
    marked = {
        key: mark_changes(before.get(key, ""), after.get(key, ""))
        if pair.state == "changed" and (only is None or key in only)
        else (_fold(before.get(key, "")), _fold(after.get(key, "")))
        for key in before | after
    }
    left, right = (
        step and _make_cell(step, [(key[1], marked[key][side]) for key in own])
        for side, (step, own) in enumerate(((pair.before, before), (pair.after, after)))
    )
    return Row(left, right, pair.state, mark)


def _make_cell(step: Turn, parts: list[tuple[str, list[Piece]]]) -> Cell:
    name = step.action.tool if step.action else _NAMES.get(step.kind, step.kind.capitalize())
    return Cell(name, step.action is not None, parts)


def _list_parts(step: Turn) -> Iterator[tuple[tuple[bool, str], str]]:
    """Yield each text after whether it is an argument, and its label."""
    if (action := step.action) is None:
        yield (False, ""), write_compactly(step.content) or "(empty text)"
        return
    arguments = action.args if isinstance(action.args, dict) else {"arguments": action.args}
    for name, given in arguments.items():  # as JSON, so that "20" and 20 look different
        yield (True, name), write_compactly(encode(given).decode())
    if action.approval:
        yield (False, "→ approver"), action.approval.decision
    if action.error:
        yield (False, "→ error"), write_compactly(action.error)
    elif step.content is not None:
        yield (False, "→ result"), write_compactly(step.content)


def write_compactly(value: Any) -> str:
    """Return text as it is, and data, or text that holds data, as JSON on one line."""
    text = redact(as_text(value))  # now, since a secret that a mark splits would be missed
    if text[:1] in ("{", "["):
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            text = msgspec.json.format(text, indent=0)
    return shorten(text, _LONGEST_TEXT)


def mark_changes(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Return both texts in pieces, with the words that only one has marked as changed."""
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    start = _count_alike(old, new)
    end = _count_alike(old[start:][::-1], new[start:][::-1])
    middles = old[start : len(old) - end], new[start : len(new) - end]
    spans = [("equal", old[:start], old[:start])]
    if len(middles[0]) * len(middles[1]) > _MOST_COMPARISONS:
        spans.append(("replace", *middles))
    else:
        found = SequenceMatcher(None, *middles, autojunk=False).get_opcodes()
        spans += [(tag, middles[0][a:b], middles[1][c:d]) for tag, a, b, c, d in found]
    spans.append(("equal", old[len(old) - end :], old[len(old) - end :]))
    sides: tuple[list[Piece], list[Piece]] = [], []
    for place, (tag, *words) in enumerate(spans):
        for pieces, text in zip(sides, map("".join, words), strict=True):
            if tag == "equal" and (text.strip() or place in (0, len(spans) - 1)):
                pieces += _fold(text)
            elif text:  # a space between two changes belongs to them
                pieces.append(Piece(text, "changed"))
    return sides


def _count_alike(one: Sequence[str], other: Sequence[str]) -> int:
    places = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(places, min(len(one), len(other)))


def _fold(text: str) -> list[Piece]:
    """Return equal text with its middle folded, if it is long."""
    if len(text) < 4 * _CONTEXT:
        return [Piece(text, "same")]
    head = text.rfind(" ", 0, _CONTEXT) + 1 or _CONTEXT
    tail = text.find(" ", -_CONTEXT) + 1 or -_CONTEXT
    start, middle, end = text[:head], text[head:tail], text[tail:]
    return [Piece(start, "same"), Piece(middle, "folded"), Piece(end, "same")]
