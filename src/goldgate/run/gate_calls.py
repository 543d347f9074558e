"""Hands the model calls of a live gate that passed to the renewal after it, which pays them once.

Only a case's first repeats are handed over. A renewal runs those whatever their outcome, so the
gate's choice of trials cannot bias its recordings. Fresh trials, which lock in a gain, come later.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from goldgate.core.atomic_write import write_atomically
from goldgate.core.limits import RECORDINGS_SIZE
from goldgate.core.values import fingerprint
from goldgate.gate.regression.capacity import PILOT_REPEATS
from goldgate.records.baseline import Baseline
from goldgate.records.errors import BadInput
from goldgate.records.replay import RecordedTrial
from goldgate.records.run import RunRecord
from goldgate.store.runs import Store

GATE_CALLS_FOLDER = "gate-calls"
_SECONDS_FRESH = 24 * 3600  # the renewal dates them today


def save_gate_calls(
    store: Store, record: RunRecord, baseline: Baseline, trials: Sequence[RecordedTrial]
) -> None:
    """Keep the calls in place of the suite's earlier ones. If that fails, the renewal pays."""
    from goldgate.store.recordings import encode_recordings

    if file := _find_file(store, record, baseline):
        with suppress(OSError, BadInput):
            for older in file.parent.glob(f"{fingerprint(record.suite)}-*"):
                older.unlink()
            first = [each for each in trials if each.repeat < PILOT_REPEATS]
            write_atomically(file, encode_recordings(first))


def load_gate_calls(store: Store, record: RunRecord, baseline: Baseline) -> list[RecordedTrial]:
    """Return the calls with which the run's version passed against the baseline, if it just did."""
    from goldgate.store.recordings import decode_recordings

    if file := _find_file(store, record, baseline):
        with suppress(OSError, BadInput), file.open("rb") as stream:
            trials = decode_recordings(stream.read(RECORDINGS_SIZE.value + 1))
            if all(time.time() - call.start < _SECONDS_FRESH for t in trials for call in t.calls):
                return trials
    return []


def _find_file(store: Store, record: RunRecord, baseline: Baseline) -> Path | None:
    versions, recordings = record.versions, baseline.recordings and baseline.recordings.hash
    key = fingerprint([versions.agent, versions.cases, versions.graders, recordings or None])
    name, beside = f"{fingerprint(record.suite)}-{key}.recordings", store.local_file()
    return beside and beside.parent / GATE_CALLS_FOLDER / name
