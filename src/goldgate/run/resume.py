"""Picks up a run that was cut short."""

from contextlib import AsyncExitStack

from goldgate.core.masking import mask_settings
from goldgate.core.secrets import redact
from goldgate.core.text import format_names
from goldgate.core.values import encode_sorted
from goldgate.records.errors import BadInput
from goldgate.records.run import FREE_TO_CHANGE, RunRecord
from goldgate.records.working_copy import NOT_THE_AGENTS
from goldgate.store.runs import Store, StoredRun


def claim_unfinished(
    store: Store,
    suite: str,
    shard: tuple[int, int] | None,
    held: AsyncExitStack,
    commit: str | None,
) -> StoredRun:
    """The suite's newest unfinished run that no process is working on, ours until `held` ends."""
    unfinished = [
        run
        for run in store.runs(suite)
        if not (run.finished or run.record.regraded_from or run.record.merged_from)
        and shard in (None, run.record.selection.shard)  # shards may share a store
    ]
    if store.database.shared:  # a colleague's newer run must not stand in the way of ours
        unfinished.sort(
            key=lambda run: (run.record.versions.git_commit != commit, not store.began_here(run))
        )
    for run in unfinished:
        # It may have finished since it was listed.
        if held.enter_context(store.database.claim(run.record.id)) and not run.results():
            return run
    if unfinished:
        raise BadInput(
            f"run {unfinished[0].record.id} is still going in another process",
            remedy="Wait for it, or stop it and then resume.",
        )
    raise BadInput(
        f"the store has no unfinished run of '{suite}'",
        remedy="Run without --resume, or see a finished run with: goldgate report",
        file=store.database.name,
    )


def refuse_if_changed(then: RunRecord, now: RunRecord, files: list[str]) -> None:
    """`files` are those that have changed since."""
    before, after = _parts(then), _parts(now)
    if changed := [part for part in before | after if before.get(part) != after.get(part)]:
        raise BadInput(
            f"run {then.id} cannot be resumed, as the suite has changed: {', '.join(changed)}",
            remedy="Undo the change, or run without --resume to start again.",
        )
    if files:
        raise BadInput(
            f"run {then.id} cannot be resumed, as its files have changed: {format_names(files)}",
            remedy=f"Undo the change, or run without --resume to start again. {NOT_THE_AGENTS}",
        )


def _parts(record: RunRecord) -> dict[str, str]:
    as_stored = mask_settings(record.settings)
    settings = {key: value for key, value in as_stored.items() if key not in FREE_TO_CHANGE}
    versions = record.versions
    parts = settings | {
        "agent": versions.agent,
        "cases": versions.cases,
        "graders": versions.graders,
        "git commit": versions.git_commit,
        "baseline": record.baseline,
        "filters": record.selection,
        "repeats": record.repeats,
    }
    return {part: redact(encode_sorted(value).decode()) for part, value in parts.items()}
