"""Reads what `run --shard I/N --json` printed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.text import pluralize
from goldgate.records.errors import BadInput
from goldgate.records.results import Results, Shard
from goldgate.records.trial import Trial
from goldgate.run.results_file import RESULTS_FILE, decode_results

_FORMAT = RESULTS_FILE._replace(
    remedy="Make each with: goldgate run --shard I/N --json > shard-I.json"
)


class _Document(Results, kw_only=True):
    case_hashes: dict[str, str]
    trials: list[msgspec.Raw]  # decoded one at a time


class _Answer(msgspec.Struct):
    output: Any = None


_trial_in = msgspec.json.Decoder(Trial).decode
_answer_in = msgspec.json.Decoder(_Answer).decode


class ShardFile:
    def __init__(
        self, path: Path, document: _Document, place: tuple[int, int], part: Shard
    ) -> None:
        self.path, self.part = path, part
        self.results: Results = document
        self.index, self.of = place
        self.name = f"{self.index}/{self.of}"
        self.case_hashes = document.case_hashes
        self._trials = document.trials

    def trials(self) -> Iterator[tuple[Trial, Any]]:
        """Each with the agent's output."""
        return ((_trial_in(text), _answer_in(text).output) for text in self._trials)


def read_shard_file(path: Path) -> ShardFile:
    document = decode_results(path, _Document, _FORMAT)
    place, part = document.selection.shard, document.shard
    if place is None or part is None or not 1 <= place[0] <= place[1]:
        raise BadInput("these results are not those of a shard", remedy=_FORMAT.remedy, file=path)
    shard = ShardFile(path, document, place, part)
    try:
        slots = {(trial.case, trial.repeat) for trial, _ in shard.trials()}
    except msgspec.DecodeError as error:
        raise _FORMAT.refusal(f"in a trial, {error}", path) from None
    known = all(case in document.case_hashes and repeat >= 0 for case, repeat in slots)
    if not known or len(slots) < len(document.trials) or len(slots) > part.planned:
        why = "it repeats a trial, or has one that the shard did not plan"
        raise _FORMAT.refusal(why, path)
    if len(slots) < part.planned or not document.complete:
        raise BadInput(
            f"shard {shard.name} is unfinished: it has {len(slots):,} of "
            f"{pluralize(part.planned, 'trial')}",
            remedy=f"Finish it with: goldgate run --shard {shard.name} --resume --json",
            file=path,
        )
    return shard
