"""Keeps runs, their cases, and each trial with its trace. Secrets are removed on the way in."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from goldgate.records.baseline import Baseline
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, suggest
from goldgate.records.results import Results
from goldgate.records.run import RunRecord
from goldgate.records.secrets import redact
from goldgate.records.trace import Trace
from goldgate.records.trial import Trial
from goldgate.records.values import digest, encode
from goldgate.store.sqlite import Sqlite

Location = str | os.PathLike[str] | None
Finished = tuple[int, Trial, Trace]  # the case's position in its run comes first

_decode_trial = msgspec.json.Decoder(Trial).decode
_CHUNK = 1000


def _code_as_name(value: object) -> str:
    return (
        str(value) if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
    )


_encode_lines = msgspec.json.Encoder(enc_hook=_code_as_name).encode_lines


def _texts(records: Sequence[Any]) -> list[str]:
    return redact(_encode_lines(records).decode()).split("\n")[:-1]


class StoredRun:
    """One run's rows."""

    def __init__(self, database: Sqlite, number: int, record: RunRecord, finished: bool) -> None:
        self.record = record
        self.finished = finished
        self.database = database
        self._number = number

    def add(self, batch: Sequence[Finished]) -> None:
        texts = _texts([record for _, trial, trace in batch for record in (trial, trace)])
        rows = [
            (self._number, position, trial.repeat, texts[2 * i], texts[2 * i + 1])
            for i, (position, trial, _) in enumerate(batch)
        ]
        self.database.write(("INSERT INTO trials VALUES (?, ?, ?, ?, ?)", rows))

    def finish(self, results: Results) -> None:
        row = (redact(encode(results).decode()), self._number)
        self.database.write(("UPDATE runs SET results = ? WHERE number = ?", [row]))
        self.finished = True

    def results(self) -> Results | None:
        ((text,),) = self.database.query("SELECT results FROM runs WHERE number = ?", self._number)
        return None if text is None else msgspec.json.decode(text, type=Results)

    def baseline(self) -> Baseline | None:
        sql = "SELECT body FROM baselines WHERE hash = ?"
        found = list(self.database.query(sql, self.record.baseline))
        return msgspec.json.decode(found[0][0], type=Baseline) if found else None

    def cases(self) -> Iterator[tuple[Case, str]]:
        """Each case with its hash, by position."""
        decode = msgspec.json.Decoder(Case).decode
        sql = "SELECT body, hash FROM cases WHERE run = ? ORDER BY position"
        return ((decode(body), hash_) for body, hash_ in self.database.query(sql, self._number))

    def trials(self) -> Iterator[tuple[int, Trial]]:
        sql = "SELECT position, trial FROM trials WHERE run = ? ORDER BY position, repeat"
        for position, text in self.database.query(sql, self._number):
            yield position, _decode_trial(text)

    def encoded_trials(self) -> Iterator[tuple[str, str]]:
        """Each trial and its trace as JSON, for passing on without decoding."""
        sql = "SELECT trial, trace FROM trials WHERE run = ? ORDER BY position, repeat"
        return self.database.query(sql, self._number)

    def trace(self, position: int, repeat: int) -> Trace:
        sql = "SELECT trace FROM trials WHERE run = ? AND position = ? AND repeat = ?"
        ((text,),) = self.database.query(sql, self._number, position, repeat)
        return msgspec.json.decode(text, type=Trace)


class Store:
    def __init__(self, location: Location, root: Path) -> None:
        self.database = Sqlite(_path_of(location, root))
        self._folder = os.path.realpath(root)

    def create(self, record: RunRecord, cases: Sequence[Case], hashes: Sequence[str]) -> StoredRun:
        def case_rows() -> Iterator[tuple[str, int, str, str]]:
            for start in range(0, len(cases), _CHUNK):
                for position, body in enumerate(_texts(cases[start : start + _CHUNK]), start):
                    yield record.id, position, hashes[position], body

        self.database.write(
            (
                "INSERT INTO runs (id, suite, record) VALUES (?, ?, ?)",
                [(record.id, record.suite, *_texts([record]))],
            ),
            (
                "INSERT INTO cases VALUES ((SELECT number FROM runs WHERE id = ?), ?, ?, ?)",
                case_rows(),
            ),
        )
        ((number,),) = self.database.query("SELECT number FROM runs WHERE id = ?", record.id)
        return StoredRun(self.database, number, record, finished=False)

    def keep_baseline(self, baseline: Baseline) -> str:
        """Returns the hash that a run's record finds it by."""
        (body,) = _texts([baseline])
        row = (digest(body.encode()), body)
        self.database.write(("INSERT INTO baselines VALUES (?, ?) ON CONFLICT DO NOTHING", [row]))
        return row[0]

    def runs(self, suite: str | None = None) -> list[StoredRun]:
        """Newest first."""
        if suite is None:
            return self._where("1 = 1")
        # A folder that is gone, or on another machine, is taken for an earlier checkout of ours.
        return [
            run
            for run in self._where("suite = ?", suite)
            if os.path.realpath(run.record.folder) == self._folder
            or not os.path.isdir(run.record.folder)
        ]

    def find(self, run_id: str | None, suite: str | None) -> StoredRun:
        """By id, or by its start or end if that is unique. With no id, the suite's newest."""
        if run_id is None:
            if found := self.runs(suite):
                return found[0]
            what = "no run" if suite is None else f"no run of '{suite}'"
            raise BadInput(
                f"the store has {what}", remedy="Make one: goldgate run", file=self.database.name
            )
        if found := self._where("id = ?", run_id):
            return found[0]
        by_id = {run.record.id: run for run in self.runs()}
        near = [known for known in by_id if known.startswith(run_id) or known.endswith(run_id)]
        if len(near) == 1:
            return by_id[near[0]]
        raise BadInput(
            f"{'several runs match' if near else 'the store has no run'} '{run_id}'",
            remedy=f"{suggest(run_id, near or by_id, most=5)} See: goldgate report --list",
            file=self.database.name,
        )

    def _where(self, condition: str, *values: str) -> list[StoredRun]:
        if not self.database.exists():
            return []
        sql = f"SELECT number, record, results IS NOT NULL FROM runs WHERE {condition}"
        return [
            StoredRun(self.database, number, msgspec.json.decode(text, type=RunRecord), bool(done))
            for number, text, done in self.database.query(f"{sql} ORDER BY number DESC", *values)
        ]


def _path_of(location: Location, root: Path) -> Path | None:
    if location == ":memory:":
        return None
    if isinstance(location, str) and "://" in location:
        raise BadInput(
            f"a store at a {location.partition(':')[0]}:// address is not supported",
            remedy="Name a folder, or a file ending in .db.",
        )
    path = (root / ".goldgate" if location is None else Path(location)).absolute()
    is_file = path.is_file() or (
        path.suffix in (".db", ".sqlite", ".sqlite3") and not path.is_dir()
    )
    return path if is_file else path / "store.db"
