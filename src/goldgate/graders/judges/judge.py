"""The `judge` grader."""

from typing import Annotated, Any

from goldgate.core.shapes import doc
from goldgate.graders.judges.form import YES_NO
from goldgate.graders.judges.panel import ModelGrader, Text
from goldgate.graders.judges.poll import Poll, Vote
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.trial import Grade

_AGAINST_REFERENCES = """\
You are grading an answer. Decide whether ANSWER is a correct answer to INPUT, given REFERENCES. \
It is correct if it means the same as a reference: wording, format and further detail that is \
true do not matter. It is not correct if it contradicts the references, leaves out what was asked \
for, is too vague to tell, or hedges between different answers."""
_AGAINST_CRITERIA = """\
You are grading an answer. ANSWER is correct only if it meets all of these criteria, or, where \
they are a question, if the answer to that question is yes:

"""


class Judge(ModelGrader, kw_only=True):
    """A model says whether the answer is right, given the reference."""

    built_in = True

    criteria: Annotated[
        Text | None, doc("What a right answer is, in place of matching `expected`.")
    ] = None

    def needs(self) -> str | None:
        return "expected" if self.criteria is None else None

    def task(self) -> str:
        return _AGAINST_REFERENCES if self.criteria is None else _AGAINST_CRITERIA + self.criteria

    def fields(self) -> dict[str, dict[str, Any]]:
        return {"correct": YES_NO}

    def decide(self, poll: Poll, case: Case, trace: Trace) -> Grade:
        return poll.grade(
            poll.majority(_says_right),
            stance=lambda vote: "right" if _says_right(vote) else "wrong",
            score=sum(map(_says_right, poll.usable)) / max(1, len(poll.usable)),
        )


def _says_right(vote: Vote) -> bool:
    return bool(vote.verdicts[0]["correct"])
