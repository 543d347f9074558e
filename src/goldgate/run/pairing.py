"""Chooses the recordings that a run replays, and whether its gate pairs trials with them."""

from collections.abc import Callable, Sequence
from time import monotonic

from goldgate.core.text import format_names, pluralize
from goldgate.gate.regression.paired import should_pair
from goldgate.records.replay import RecordedTrial, ReplayRecord
from goldgate.run.prepare import PreparedRun
from goldgate.run.replay import Probed, Replay, Replayable, find_flaky_goldens, group_divergences
from goldgate.store.runs import StoredRun

_LOOK_EVERY = 10  # probes
_SECONDS_BETWEEN_LINES = 15


async def start_replay(
    prepared: PreparedRun,
    replay: Replay,
    stored: StoredRun,
    say: Callable[[str], None],
    out_of_time: Callable[[], bool],
) -> None:
    """Give `replay` the recordings that the run's trials replay, and note them in its record.

    A gate probes them first, once. Without a gate, every slot that has a recording replays it.
    """
    record, found = stored.record, prepared.recordings
    assert found and record.replay
    if prepared.compared is None:
        replay.add(found.trials)
        return
    if found.trials and record.replay.recordings and not record.replay.probed:
        await _probe(prepared, replay, stored, say, out_of_time)
    named = {(probe.case, probe.repeat) for probe in record.probes}
    trials = [each for each in found.trials if (each.case, each.repeat) in named]
    if len(trials) < len(named):
        replay.ended = "the run was resumed without its recordings"
    elif trials:
        replay.add(trials)
    else:
        replay.go_live()


async def _probe(
    prepared: PreparedRun,
    replay: Replay,
    stored: StoredRun,
    say: Callable[[str], None],
    out_of_time: Callable[[], bool],
) -> None:
    record, baseline, gate = stored.record, prepared.compared, prepared.suite.config.settings.gate
    settings = gate and gate.regression
    assert baseline and settings and prepared.recordings
    recordings = _list_comparable(prepared, prepared.recordings.trials)
    if unsafe := {case.id: None for case, _ in recordings if not replay.may_repeat(case)}:
        stored.add_warnings([explain_unsafe(list(unsafe))])
        recordings = [pair for pair in recordings if pair[0].id not in unsafe]
    if not recordings:
        return
    # A shard's recordings are a sample of those that `merge` will pair.
    total = len(recordings) * (record.selection.shard or (1, 1))[1]

    def decide(done: Sequence[Probed]) -> bool | None:
        found = should_pair([each.probe for each in done], total, baseline, settings)
        return found is not False if len(done) == len(recordings) else found

    said_at = monotonic()

    def stop(done: Sequence[Probed]) -> bool:
        nonlocal said_at
        if monotonic() - said_at > _SECONDS_BETWEEN_LINES:  # slow tools can make it take minutes
            say(f"{len(done):,}/{len(recordings):,} replayed")
            said_at = monotonic()
        return not len(done) % _LOOK_EVERY and (decide(done) is False or out_of_time())

    say(f"Replaying {pluralize(len(recordings), 'recorded trial')}, which calls no model.")
    done = await replay.probe_all(recordings, prepared.concurrency, stop)
    prepared.suite.raise_if_models_failed()
    if (pairs := decide(done)) is None:
        return  # out of time, so a resumed run probes again
    record.replay = ReplayRecord(prepared.recordings.hash, len(done), group_divergences(done))
    if pairs:
        record.probes = sorted((each.probe for each in done), key=lambda p: (p.case, p.repeat))
    stored.save_record()


def explain_unsafe(cases: list[str]) -> str:
    return (
        f"Not replayed, since their tools may change the real world: {format_names(cases)}. "
        "Give a harmless tool `live: false`, or run with --repeat-live."
    )


def _list_comparable(prepared: PreparedRun, trials: Sequence[RecordedTrial]) -> list[Replayable]:
    """Return the recordings of the cases that the baseline has unchanged, flaky goldens aside."""
    test, before = prepared.test, prepared.compared.cases if prepared.compared else {}
    cases = {
        case.id: case
        for case, digest in zip(test.cases, test.hashes, strict=True)
        if case.id in before and before[case.id].hash == digest
    }
    for golden in find_flaky_goldens(cases.values(), trials):
        del cases[golden]
    return [(cases[t.case], t) for t in trials if t.case in cases and t.outcome != "ungraded"]
