"""An agent that replays a file of traces."""

import tempfile
from functools import cached_property
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from goldgate.agents.base import Agent, Call, Surroundings
from goldgate.core.shapes import Section, doc
from goldgate.core.values import encode, json_equal
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace

_decode = msgspec.json.Decoder(Trace).decode


class RecordedAgent(Agent):
    class Options(Section):
        """Answers that were recorded earlier. Nothing is called."""

        recorded: Annotated[str, doc("A trace file. Lines with the same case are its repeats.")]

    def __init__(self, options: Options, surroundings: Surroundings) -> None:
        super().__init__(options, surroundings)
        self._path = surroundings.root / options.recorded
        self._cases: list[Case] = []
        self._inputs: dict[str, list[Any]] = {}  # by case; equal ones in a row count once
        self._spool: IO[bytes] | None = None

    @cached_property
    def _offsets(self) -> dict[str, list[int]]:
        """Where each case's traces are in a temporary file, since they may not fit in memory."""
        offsets: dict[str, list[int]] = {}
        self._spool = tempfile.SpooledTemporaryFile(max_size=32 * 2**20)  # noqa: SIM115
        end = 0
        for _, trace in self.surroundings.read_traces(self._path):
            assert trace.case is not None
            if trace.case not in offsets:
                self._cases.append(Case(trace.case, trace.input, tags=trace.tags))
            if trace.input is not None:
                inputs = self._inputs.setdefault(trace.case, [])
                if trace.input not in inputs[-1:]:
                    inputs.append(trace.input)
            offsets.setdefault(trace.case, []).append(end)
            end += self._spool.write(encode(trace) + b"\n")
        if not offsets:
            raise BadInput("it holds no trace", remedy="Add one a line.", file=self._path)
        return offsets

    async def run(self, call: Call) -> Trace:
        offset = self._offsets[call.case][call.repeat]
        assert self._spool
        self._spool.seek(offset)
        return _decode(self._spool.readline())

    async def close(self) -> None:
        if self._spool:
            self._spool.close()

    def files(self) -> list[Path]:
        return [self._path]

    def recorded_cases(self) -> list[Case]:
        return self._cases if self._offsets else []

    def recorded_repeats(self, case: str) -> int:
        return len(self._offsets.get(case, ()))

    def recorded_another_input(self, case: Case) -> bool:
        if case.input is None or case.id not in self._offsets:
            return False
        return not all(json_equal(case.input, given) for given in self._inputs.get(case.id, ()))
