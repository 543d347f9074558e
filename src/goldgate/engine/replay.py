"""A stored run as an agent, so that grading again never calls the real one."""

from collections.abc import Sequence

from goldgate.agents.base import Agent, Call
from goldgate.records.case import Case
from goldgate.records.secrets import redact
from goldgate.records.trace import Trace
from goldgate.records.values import encode_sorted
from goldgate.store.runs import StoredRun


class Replay(Agent):
    def __init__(self, source: StoredRun, cases: Sequence[Case]) -> None:
        self._source = source
        repeats: dict[int, list[int]] = {}
        for position, trial in source.trials():
            repeats.setdefault(position, []).append(trial.repeat)
        questions = {_question(case): case.id for case in cases}
        # An answer counts only for the very input that it was given to.
        self._slots = {
            questions[question]: [(position, repeat) for repeat in repeats.get(position, ())]
            for position, (case, _) in enumerate(source.cases())
            if (question := _question(case)) in questions
        }

    async def run(self, call: Call) -> Trace:
        return self._source.trace(*self._slots[call.case][call.repeat])

    def recorded_repeats(self, case: str) -> int:
        return len(self._slots.get(case, ()))


def _question(case: Case) -> str:
    return redact(encode_sorted([case.id, case.input, case.fixture]).decode())
