"""What is known of a run before its first trial."""

from collections.abc import Collection
from typing import Any

import msgspec

from goldgate.records.calibration import Standing
from goldgate.records.results import Changes, Selection, Shard, Versions
from goldgate.records.secrets import redact
from goldgate.records.values import digest, encode_sorted
from goldgate.records.working_copy import WorkingCopy

# Settings that no trial's outcome depends on.
FREE_TO_CHANGE = frozenset({"concurrency", "coverage", "budget", "monitor"})
MOST_STRAYS = 20


class RunRecord(msgspec.Struct, kw_only=True):
    id: str
    suite: str
    folder: str  # tells apart suites of one name that share a store
    started: str
    settings: dict[str, Any]  # the suite's keys as JSON, without its cases
    selection: Selection
    repeats: int | None
    gated: bool
    planned: int  # trials; where the gate chooses them, the fewest that can pass
    versions: Versions
    rerun: list[str]  # the command that runs this suite, for hints
    warnings: list[str] = []
    regraded_from: str | None = None
    merged_from: list[str] = []
    strays: list[str] = []  # added as they come, so that resuming cannot forget them
    changes: Changes | None = None
    calibration: Standing | None = None
    baseline: str | None = None  # the hash of the baseline that is stored with the run
    not_a_release: list[str] = []  # why the run's decision says nothing about a release
    seed: int | None = None  # of the order of trials, where the gate chose them
    working_copy: WorkingCopy | None = None  # None in runs from before it was recorded

    def conditions(self) -> str:
        """A hash of the settings that bear on trials, but for those that a flag may change."""
        apart = FREE_TO_CHANGE | {"gate", "agent", "read_only"}
        kept = {key: value for key, value in self.settings.items() if key not in apart}
        return digest(redact(encode_sorted(kept).decode()).encode())

    def as_shard(self) -> Shard | None:
        if self.selection.shard is None:
            return None
        read_only, agent = bool(self.settings.get("read_only")), self.settings.get("agent")
        return Shard(self.planned, self.repeats, self.conditions(), read_only, agent)


def same_version(one: RunRecord, other: RunRecord, apart: Collection[str] = ()) -> bool:
    """Whether two runs had the same agent, commit and uncommitted files, but for those `apart`."""
    ours, theirs = one.versions, other.versions
    if (ours.agent, ours.git_commit) != (theirs.agent, theirs.git_commit):
        return False
    if one.working_copy is None or other.working_copy is None:
        return ours.git_dirty == theirs.git_dirty
    return not one.working_copy.differences(other.working_copy, apart)
