"""Refuses shards that do not add up to one whole run of the suite."""

from collections.abc import Callable, Sequence
from itertools import islice

from goldgate.core.secrets import redact
from goldgate.core.text import format_names
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.run import RunRecord
from goldgate.run.shard_file import ShardFile

_AGAIN = "Run every shard on one commit, with the same flags."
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


def whole_set(shards: Sequence[ShardFile]) -> list[ShardFile]:
    """Each shard of one run, once, in order."""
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
    """The suite at hand does the gating, so it must be the one that the shards ran."""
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
