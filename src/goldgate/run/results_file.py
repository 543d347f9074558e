"""Reads what `run --json` printed, and checks that shards' files add up to one run."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from goldgate.core.secrets import redact
from goldgate.core.text import format_names, pluralize
from goldgate.files.text import decode, open_bytes
from goldgate.files.versioned import FileFormat, read_versioned
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.results import RESULTS_FORMAT, Results, Shard
from goldgate.records.run import RunRecord
from goldgate.records.trial import Trial

T = TypeVar("T")

RESULTS_FILE = FileFormat(
    "results file",
    RESULTS_FORMAT,
    "Make one with: goldgate run --json > results.json",
    marker="run",
)


_FORMAT = RESULTS_FILE._replace(
    remedy="Make each with: goldgate run --shard I/N --json > shard-I.json"
)
_AGAIN = "Run every shard on one commit, with the same flags."


class _Document(Results, kw_only=True):
    case_hashes: dict[str, str]
    trials: list[msgspec.Raw]  # decoded one at a time


class _Answer(msgspec.Struct):
    output: Any = None


_trial_in = msgspec.json.Decoder(Trial).decode
_answer_in = msgspec.json.Decoder(_Answer).decode


class ShardFile:
    """One shard's results file. Its trials are decoded when they are asked for."""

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
        """Return each trial with the agent's output."""
        return ((_trial_in(text), _answer_in(text).output) for text in self._trials)


_SHARED: dict[str, Callable[[ShardFile], object]] = {
    "the number of shards": lambda shard: shard.of,
    "the version of goldgate": lambda shard: shard.results.versions.goldgate,
    "the suite": lambda shard: shard.results.suite,
    "the agent": lambda shard: shard.results.versions.agent,
    "the git commit": lambda shard: shard.results.versions.git_commit,
    "the graders": lambda shard: shard.results.versions.graders,
    "the settings": lambda shard: (shard.part.conditions, shard.part.read_only),
    "the repeats": lambda shard: shard.part.repeats,
    "the filters": lambda shard: (
        sorted(shard.results.selection.ids),
        sorted(shard.results.selection.tags),
        shard.results.selection.golden_only,
    ),
}


def decode_results(path: Path, shape: type[T], kind: FileFormat) -> T:
    """Return the file as `shape`. Another kind of file is refused before it is read whole."""
    with open_bytes(path) as stream:
        head: bytes = stream.read(4096)
        if not decode(head, lenient=True).text.lstrip().startswith("{"):
            raise kind.refusal("it holds no JSON object" if head else "it is empty", path)
        return read_versioned(head + stream.read(), kind, shape, file=path)


def read_shard_file(path: Path) -> ShardFile:
    """Return the shard in a results file. Raise `BadInput` if it is none, or is unfinished."""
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


def order_shards(shards: Sequence[ShardFile]) -> list[ShardFile]:
    """Return the shards in order. Raise `BadInput` unless each of one run is there once."""
    if not shards:
        raise BadInput("there is no shard to merge", remedy="Name the results file of each.")
    first, found = shards[0], dict[int, ShardFile]()
    for shard in shards:
        if differs := [what for what, read in _SHARED.items() if read(shard) != read(first)]:
            cause = f"this shard and {first.path} differ in {', '.join(differs)}"
            raise BadInput(cause, remedy=_AGAIN, file=shard.path)
        if other := found.get(shard.index):
            cause = f"shard {shard.name} is given twice, here and in {other.path}"
            raise BadInput(cause, remedy="Name each shard's file once.", file=shard.path)
        found[shard.index] = shard
    if absent := first.of - len(found):
        missing = (f"{index}/{first.of}" for index in range(1, first.of + 1) if index not in found)
        names = list(islice(missing, 1000))
        raise BadInput(
            f"{'shards' if absent > 1 else 'shard'} {format_names(names)} "
            f"{'are' if absent > 1 else 'is'} missing",
            remedy=f"Name the results of all {first.of:,}. To make one: goldgate run --shard "
            f"{names[0]} --json > shard.json",
        )
    return [found[index] for index in sorted(found)]


def refuse_other_suite(
    shards: Sequence[ShardFile], now: RunRecord, cases: Sequence[Case], hashes: Sequence[str]
) -> None:
    """Raise `BadInput` unless the suite at hand, which gates, is the one that the shards ran."""
    then = shards[0]
    differs = [
        what
        for what, same in (
            ("name", then.results.suite == now.suite),
            ("graders", then.results.versions.graders == now.versions.graders),
            ("settings", then.part.conditions == now.conditions()),
        )
        if not same
    ]
    for shard in shards:
        own = islice(zip(cases, hashes, strict=True), shard.index - 1, None, shard.of)
        if [(redact(case.id), digest) for case, digest in own] != list(shard.case_hashes.items()):
            differs, then = [*differs, "cases"], shard
            break
    if differs:
        raise BadInput(
            f"the suite differs from the one that this shard ran, in its {', '.join(differs)}",
            remedy="Merge at the commit where the shards ran, and name their suite with --suite.",
            file=then.path,
        )
