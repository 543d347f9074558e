"""The `pairwise` grader."""

from pathlib import Path
from typing import Annotated, Any

from goldgate.core.shapes import doc
from goldgate.graders.base import ungraded
from goldgate.graders.fields import MISSING
from goldgate.graders.judges.exhibits import PromptSection, line
from goldgate.graders.judges.panel import ModelGrader, Text
from goldgate.graders.judges.poll import Poll, Vote
from goldgate.metrics.catalog import MATCH_RESULTS
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace, Usage
from goldgate.records.trial import Grade

_TASK = """\
You are comparing two answers to the same INPUT: A_ANSWER and B_ANSWER. Decide which is better, \
or call a tie if neither clearly is. Neither their order nor their length counts. Judge by this:

"""
_CRITERIA = "Correctness first, then completeness, relevance and clarity."
_SCORES = {"win": 1.0, "tie": 0.5, "loss": 0.0}
# This version's answer is A in the first question, and B in the second.
_FIRST = {"A": "win", "B": "loss", "tie": "tie"}
_SECOND = {"A": "loss", "B": "win", "tie": "tie"}


class Pairwise(ModelGrader, kw_only=True):
    """A model holds the answer against the last version's, in both orders. Only a loss fails."""

    file_options = ("against",)
    built_in = True

    criteria: Annotated[Text | None, doc("What makes an answer better.")] = None
    against: Annotated[
        str | None, doc("A run id or a trace file; by default the last version's run.")
    ] = None

    def prepare(self, *, root: Path, timeout: float) -> None:
        super().prepare(root=root, timeout=timeout)
        self._why_none = "the earlier version has no answer to this case"
        try:
            self._earlier = self.earlier(self.against)
        except BadInput as error:
            if self.against is not None:
                raise error.under("against") from None
            # A first run is not refused, since it stores the answers that the next one needs.
            self._earlier, self._why_none = {}, f"nothing to compare with: {error.cause}"

    def task(self) -> str:
        return _TASK + (self.criteria or _CRITERIA)

    def fields(self) -> dict[str, dict[str, Any]]:
        return {"better": {"type": "string", "enum": list(_FIRST)}}

    def scales(self) -> dict[str, float]:
        return dict.fromkeys(MATCH_RESULTS, 1)

    def most_model_calls(self) -> int:
        return 2 * super().most_model_calls()  # once in each order

    def questions(self, case: Case, trace: Trace) -> list[list[PromptSection]] | Grade:
        old = next(filter(self._has_answer, self._earlier.get(case.id, ())), None)
        if old is None:
            return ungraded(self._why_none)
        if None not in (old.input, case.input) and line(old.input) != line(case.input):
            return ungraded("the earlier version answered another input than the case now has")
        if line(self.work(old)) == line(self.work(trace)):
            reason = "a tie: the same answer as before"
            return Grade(
                "pass", _SCORES["tie"], reason, scores=_named("tie"), usage=Usage.total([])
            )
        background = self.background(case, trace)
        return [
            [*background, *self.work(first, "A_"), *self.work(second, "B_")]
            for first, second in ((trace, old), (old, trace))
        ]

    def _has_answer(self, trace: Trace) -> bool:
        answer = self.answer(trace)
        finished = trace.failure is None and not trace.escalated
        return finished and answer is not None and answer is not MISSING

    def decide(self, poll: Poll, case: Case, trace: Trace) -> Grade:
        lost = poll.majority(lambda vote: _result(vote) == "loss")
        if lost is None:
            return poll.grade(None, stance=_result, opinion=_opinion)
        won = poll.majority(lambda vote: _result(vote) == "win")
        result = "loss" if lost else "win" if won else "tie"
        finding = "worse than the earlier answer in both orders" if lost else ""
        if swayed := sum(len(set(_orders(vote))) > 1 for vote in poll.usable):
            which = f" in {swayed} of {len(poll.usable)} votes" if len(poll.usable) > 1 else ""
            finding += "; " * lost + f"the verdict changed with the order{which}, which is a tie"
        return poll.grade(
            not lost,
            stance=_result,
            opinion=_opinion,
            finding=finding,
            score=_SCORES[result],
            scores=_named(result),
        )


def _orders(vote: Vote) -> tuple[str, str]:
    first, second = vote.verdicts
    return _FIRST[first["better"]], _SECOND[second["better"]]


def _result(vote: Vote) -> str:
    first, second = _orders(vote)
    return first if first == second else "tie"


def _opinion(vote: Vote) -> str:
    return f"(A is this version) {vote.verdicts[0]['reason']}"


def _named(result: str) -> dict[str, bool | float]:
    return {name: name == result for name in MATCH_RESULTS}
