"""Keeps what earlier runs of the same version found, in files small enough for a CI cache."""

import hashlib
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from goldgate.core.atomic_write import write_atomically
from goldgate.core.values import encode, fingerprint, valid_text
from goldgate.files.git import GitRef, git
from goldgate.gate.reruns import adds_evidence
from goldgate.records.errors import BadInput
from goldgate.records.results import Attempt, Results
from goldgate.run.open_suite import OpenSuite
from goldgate.store.runs import StoredRun
from goldgate.suite.working_copy import Snapshot, content_hash, is_by_product

ATTEMPTS_FOLDER = "attempts"
_MOST_KEPT = 500
_MOST_BYTES = 1 << 20  # of one attempt's file
_MOST_HASHED = 1 << 24  # bytes; a larger uncommitted file goes by its snapshot's hash


class _Kept(msgspec.Struct):
    attempt: Attempt
    time: float
    version: str
    outputs: list[str]  # what runs wrote, which is no part of a version


class Reruns:
    """The attempts of a run's version against its baseline. Use it once the trials are in."""

    def __init__(self, suite: OpenSuite, stored: StoredRun) -> None:
        self._root, self._stored = suite.config.root, stored
        record, beside = stored.record, suite.store.local_file()
        self._bar = record.baseline
        if record.against:  # its baseline is measured anew in each run
            with suppress(BadInput):  # a regrade may outlive the ref
                self._bar = fingerprint(GitRef(self._root, record.against, is_target=False).tree())
        compared = self._bar and not record.verdict_known
        self._folder = beside.parent / ATTEMPTS_FOLDER if beside and compared else None
        self._outputs = set(record.working_copy.outputs if record.working_copy else ())
        self._source = _first_run_of(suite, stored)

    def load(self) -> None:
        """Put the earlier attempts in the run's record."""
        if self._folder is None or not (kept := self._read(self._folder)):
            return
        self._outputs.update(name for each in kept for name in each.outputs)
        # Trials that are resumed, regraded or merged again count once, but their block stays.
        self._stored.record.attempts = [
            each.attempt
            for each in sorted(kept, key=lambda each: each.time)
            if each.version == self._version
            and (each.attempt.run != self._source or each.attempt.decision == "block")
        ]
        self._stored.save_record()

    def keep(self, results: Results) -> None:
        """Write the run's attempt, unless it is a pass that answers nothing."""
        attempt, earlier = results.attempt, self._stored.record.attempts
        if self._folder is None or attempt is None or self._source in (a.run for a in earlier):
            return
        path = self._folder / f"{self._bar}-{fingerprint(self._source)}.json"
        if not (adds_evidence(earlier, attempt) or path.exists()):
            return
        attempt = msgspec.structs.replace(attempt, run=self._source)
        kept = _Kept(attempt, time.time(), self._version, sorted(self._outputs))
        try:
            write_atomically(path, encode(kept))
        except BadInput as error:  # the verdict is paid for, and stands
            results.warnings.append(f"A rerun will not know of this run: {error}")
        with suppress(OSError):
            for old in sorted(self._folder.glob("*.json"), key=os.path.getmtime)[:-_MOST_KEPT]:
                old.unlink()

    @cached_property
    def _version(self) -> str:
        record = self._stored.record
        versions, files = record.versions, hash_files(self._root, self._outputs)
        return fingerprint([record.suite, versions.agent, versions.cases, versions.graders, files])

    def _read(self, folder: Path) -> list[_Kept]:
        kept = []
        for path in folder.glob(f"{self._bar}-*.json"):
            try:
                with path.open("rb") as file:
                    kept.append(msgspec.json.decode(file.read(_MOST_BYTES), type=_Kept))
            except (OSError, msgspec.DecodeError):
                cause = "what an earlier run found cannot be read, and it may have been a block"
                self._stored.add_strays([f"{cause}. To go on without it, delete {path}"])
        return kept


def hash_files(root: Path, apart: Collection[str]) -> str:
    """Return a hash of the project's files, whatever commit they are in and whether they are."""
    snapshot, blobs = Snapshot(root), {}
    for line in os.fsdecode(git(root, "ls-files", "-z", "--stage", ":/") or b"").split("\0")[:-1]:
        head, _, name = line.partition("\t")
        blobs[valid_text(name)] = head.split()[1]
    for name in snapshot.tracked.union(snapshot.hashes):
        path = snapshot.root / name
        if path.is_file() and path.stat().st_size <= _MOST_HASHED:
            blobs[name] = _hash_as_git(path)
        elif os.path.lexists(path):
            blobs[name] = content_hash(path) or ""
        else:
            blobs.pop(name, None)
    return fingerprint({n: blobs[n] for n in blobs if n not in apart and not is_by_product(n)})


def _hash_as_git(path: Path) -> str:
    with suppress(OSError):
        data = path.read_bytes()
        return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
    return ""


def _first_run_of(suite: OpenSuite, stored: StoredRun) -> str:
    """Return the id of the run that made these trials, or of the first of its shards."""
    record = stored.record
    with suppress(BadInput):  # it may have been purged
        while record.regraded_from:
            record = suite.store.find(record.regraded_from, None).record
    return record.regraded_from or min(record.merged_from, default=record.id)
