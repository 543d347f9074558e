"""A stored run as an agent, so that grading again never calls the real one."""

from collections.abc import Sequence

import msgspec

from goldgate.agents.base import Agent, Call
from goldgate.core.values import encode_sorted
from goldgate.records.case import Case
from goldgate.records.trace import Trace
from goldgate.records.traits import Trait, keys_with
from goldgate.records.trial import Slot
from goldgate.store.runs import StoredRun, encode_masked

_ASKED = keys_with(Case, Trait.ASKED)


class StoredRunAgent(Agent):
    def __init__(self, source: StoredRun, cases: Sequence[Case]) -> None:
        self._source = source
        self.strays = []
        repeats: dict[int, dict[int, bool]] = {}
        for position, trial in source.trials():
            repeats.setdefault(position, {})[trial.repeat] = trial.rerun
        then = {_question(case): position for position, (case, _) in enumerate(source.cases())}
        # An answer counts only for the very input that it was given to.
        self._positions = {case.id: then.get(_question(case), -1) for case in cases}
        self.slots: list[Slot] = [
            (position, repeat, rerun)
            for position, case in enumerate(cases)
            for repeat, rerun in repeats.get(self._positions[case.id], {}).items()
        ]

    async def run(self, call: Call) -> Trace:
        return self._source.trace(self._positions[call.case], call.repeat)


def _question(case: Case) -> str:
    as_stored = msgspec.json.decode(*encode_masked([case]))
    return encode_sorted([as_stored.get(name) for name in _ASKED]).decode()
