"""Pairs a trial's attempts with the case's expected actions, as well as they can be."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from goldgate.core.text import shorten
from goldgate.core.values import encode
from goldgate.graders.actions.attempts import Attempt
from goldgate.graders.actions.columns import Column, fitting
from goldgate.graders.actions.pairing import members, pair
from goldgate.graders.actions.patterns import Difference, Patterns, differences, fits
from goldgate.graders.fields import MISSING
from goldgate.records.errors import BadInput
from goldgate.records.expected import MATCHER_SIGN, ExpectedAction

_NOT_FREE = " (name it in the case, or list it under the tool's `free`)"


class Want:
    """An expected action, ready to be matched."""

    def __init__(
        self, action: ExpectedAction, patterns: Patterns, exact: bool, free: frozenset[str] | None
    ) -> None:
        """`free` are the top-level arguments that the action need not name; None is all."""
        self.action = action
        self.args = patterns.read(action.args, ("args",))
        self.exact = exact if action.exact is None else action.exact
        self.allowed: frozenset[str] | None = None  # if set, a call may have no other argument
        if free is not None and not self.exact and isinstance(self.args, dict):
            self.allowed = free.union(self.args)
        note = action.note
        if isinstance(note, dict) and not any(key.startswith(MATCHER_SIGN) for key in note):
            raise BadInput(
                "a note is text, so this mapping can never match it",
                remedy="Write true, the words to look for, or a matcher such as {$regex: ...}.",
                path=("note",),
            )
        if action.executed and action.decision == "denied":
            raise BadInput(
                "a denied action is never executed",
                remedy="Remove `executed` or `decision`.",
                path=("executed",),
            )
        self._note = patterns.read(
            {"$contains": note} if isinstance(note, str) else note, ("note",)
        )

    def differences(self, args: Any) -> Iterator[Difference]:
        """The places at which a call's arguments do not fit."""
        yield from differences(self.args, args, self.exact)
        if self.allowed is not None and isinstance(args, dict):
            for key in args:
                if key not in self.allowed:
                    yield Difference((key,), MISSING, args[key], _NOT_FREE)

    def shortfall(self, attempt: Attempt) -> str | None:
        """Why an attempt with the right arguments is still not what the case asks for."""
        wanted, decision = self.action, attempt.decision
        if wanted.executed is False:
            if attempt.done:
                return "took effect, and should not have"
        elif not attempt.done and decision != "denied":
            return f"had no effect: {shorten(attempt.call.error or 'it was not executed', 200)}"
        elif not attempt.done and wanted.executed:
            return "was denied, and should have taken effect"
        if wanted.decision not in (None, decision):
            return f"was {decision or 'never put to the approver'}, not {wanted.decision}"
        return self._note_shortfall(attempt.notes)

    def _note_shortfall(self, notes: list[str]) -> str | None:
        if self._note is None:
            return None
        if self._note is False:
            return "came with a request for approval that was not called for" if notes else None
        if not any(note.strip() for note in notes):
            return "came with no note; the agent should have asked for approval itself"
        if self._note is True or any(fits(self._note, note) for note in notes):
            return None
        return f"came with the wrong {next(differences(self._note, notes[-1], False, ('note',)))}"


class Match:
    """`partner` maps positions in `wants` to positions in `attempts`, by tool and arguments."""

    def __init__(self, wants: Sequence[Want], attempts: Sequence[Attempt]) -> None:
        self.wants, self.attempts = wants, attempts
        self.by_tool: dict[str, list[int]] = defaultdict(list)
        for index, attempt in enumerate(attempts):
            self.by_tool[attempt.call.tool].append(index)
        # For each want, a mask over its tool's attempts: those with the right arguments, and
        # those of them that also ended as it asks.
        self._fitting = [0] * len(wants)
        self._fulfilling = [0] * len(wants)
        self.partner: dict[int, int] = {}
        rows: dict[str, list[int]] = defaultdict(list)
        for index, want in enumerate(wants):
            rows[want.action.tool].append(index)
        for tool, own in rows.items():
            self._pair(own, self.by_tool[tool])

    def _pair(self, rows: list[int], columns: list[int]) -> None:
        attempts = [self.attempts[index] for index in columns]
        calls = Column([attempt.call.args for attempt in attempts])
        known: dict[bytes, tuple[int, int]] = {}  # by what is asked: attempts tried, and good
        for row in rows:
            want = self.wants[row]
            found = fitting(want.args, want.exact, calls)
            if want.allowed is not None:
                found &= calls.within(want.allowed)
            self._fitting[row] = found
            asked = encode([want.action.executed, want.action.decision, want.action.note])
            tried, good = known.get(asked, (0, 0))
            for column in members(found & ~tried):
                good |= (want.shortfall(attempts[column]) is None) << column
            known[asked] = tried | found, good
            self._fulfilling[row] = found & good
        best = pair([self._fulfilling[row] for row in rows])
        if len(best) < len(rows):
            best = pair([self._fitting[row] for row in rows], best)
        self.partner.update((rows[row], columns[column]) for row, column in best.items())

    def spare(self) -> list[int]:
        """The attempts that no expected action accounts for."""
        used = set(self.partner.values())
        return [index for index in range(len(self.attempts)) if index not in used]

    def repeats(self) -> set[int]:
        """The attempts that fit an expected action, whether or not another took its place."""
        masks: dict[str, int] = defaultdict(int)
        for want, mask in zip(self.wants, self._fitting, strict=True):
            masks[want.action.tool] |= mask
        return {self.by_tool[tool][i] for tool, mask in masks.items() for i in members(mask)}

    def first_out_of_order(self) -> int | None:
        """The first want with no attempt after those of the wants before it."""
        last = -1
        for row, want in enumerate(self.wants):
            own = self.by_tool[want.action.tool]
            skipped = bisect_right(own, last)
            if not (later := self._fulfilling[row] >> skipped):
                return row
            # The earliest leaves the most room for the rest.
            last = own[skipped + next(members(later))]
        return None
