"""Replay on a cluster: the agent's calls are served on its worker, and the judges' here."""

from collections.abc import Sequence
from typing import Any

import msgspec

from goldgate.llm.replay import Replayer
from goldgate.llm.replay_differences import RequestDifference
from goldgate.metrics.replay import sum_counts
from goldgate.records.replay import RecordedCall
from goldgate.records.trial import CallCounts


class ReplayOrder(msgspec.Struct):
    """What a worker needs to replay one trial."""

    recorded: list[RecordedCall]
    options: dict[str, Any]

    def start(self) -> Replayer:
        return Replayer(self.recorded, **self.options)


class ReplayReport(msgspec.Struct):
    """What came of it."""

    calls: list[RecordedCall]
    counts: CallCounts
    difference: RequestDifference | None  # only if a request was not in the recording
    other_version: tuple[str, str, str] | None

    @classmethod
    def of(cls, replayer: Replayer) -> "ReplayReport":
        return cls(replayer.calls, replayer.counts(), replayer.difference(), replayer.other_version)


class SplitReplayer(Replayer):
    """A trial's replayer in the command, which answers for the one on its worker too."""

    def __init__(self, recorded: Sequence[RecordedCall] = (), **options: Any) -> None:
        # A judge's request holds the answer, which no worker may have.
        super().__init__([call for call in recorded if call.caller == "judge"], **options)
        self.order = ReplayOrder([call for call in recorded if call.caller != "judge"], options)
        self._report = ReplayReport([], CallCounts(), None, None)

    def take(self, report: ReplayReport) -> None:
        self._report, self.other_version = report, report.other_version

    @property
    def missed(self) -> bool:
        return self._report.difference is not None or super().missed

    @property
    def calls(self) -> list[RecordedCall]:
        return [*self._report.calls, *super().calls]

    def counts(self) -> CallCounts:
        return sum_counts([self._report.counts, super().counts()])

    def difference(self) -> RequestDifference | None:
        return self._report.difference or super().difference()
