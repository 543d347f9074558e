"""The votes on one trial, and the grade that they come to."""

from collections.abc import Callable
from typing import NamedTuple

from goldgate.core.text import shorten
from goldgate.graders.judges.form import Verdict
from goldgate.metrics.catalog import VOTES_AGREE, VOTES_DIFFER
from goldgate.records.trace import Usage
from goldgate.records.trial import Grade, Status

_LONGEST_OPINION = 700


class Vote(NamedTuple):
    judge: str
    verdicts: list[Verdict]  # one for each question
    usage: Usage
    problem: str | None = None  # why it cannot be used


class Poll:
    def __init__(self, votes: list[Vote]) -> None:
        self.usable = [vote for vote in votes if vote.problem is None]
        self._votes = votes

    def majority(self, holds: Callable[[Vote], bool]) -> bool | None:
        """None unless over half of all the votes agree, so a lost vote never decides anything."""
        yes = sum(map(holds, self.usable))
        if 2 * max(yes, len(self.usable) - yes) <= len(self._votes):
            return None
        return 2 * yes > len(self._votes)

    def grade(
        self,
        passed: bool | None,
        *,
        stance: Callable[[Vote], str],
        opinion: Callable[[Vote], str] = lambda vote: vote.verdicts[0]["reason"],
        finding: str = "",
        score: float | None = None,
        scores: dict[str, bool | float] | None = None,
    ) -> Grade:
        """`stance` is a vote in a word or two. Votes differ if their stances do."""
        camps: dict[str, list[Vote]] = {}
        for vote in self.usable:
            camps.setdefault(stance(vote), []).append(vote)
        ranked = sorted(camps.items(), key=lambda camp: -len(camp[1]))
        parts = [self._tally(ranked, decided=passed is not None), finding, self._losses()]
        parts += [
            f"{votes[0].judge} says {said}: {shorten(opinion(votes[0]), _LONGEST_OPINION)}"
            for said, votes in ranked
        ]
        status: Status = "ungraded" if passed is None else "pass" if passed else "fail"
        return Grade(
            status,
            None if passed is None else score,
            "; ".join(filter(None, parts)),
            scores=scores or None,
            usage=Usage.total(vote.usage for vote in self._votes),
        )

    def _tally(self, camps: list[tuple[str, list[Vote]]], *, decided: bool) -> str:
        if len(self.usable) < 2:
            return ""
        if len(camps) == 1:
            return f"{VOTES_AGREE} ({len(self.usable)} of {len(self._votes)})"
        sizes = ", ".join(f"{len(votes)} {said}" for said, votes in camps)
        return f"{VOTES_DIFFER} ({sizes})" + ("" if decided else ", with no majority")

    def _losses(self) -> str:
        lost = [vote for vote in self._votes if vote.problem is not None]
        if not lost:
            return ""
        what = f"{len(lost)} of {len(self._votes)} votes lost" if self.usable else "no verdict"
        return f"{what}: {shorten(str(lost[0].problem), _LONGEST_OPINION)}"
