"""The sheet on which a person labels a sample. It shows nothing of the graders' verdicts."""

import hashlib
import os
import struct
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from goldgate.calibration.records import AnswerLabel, GradedAnswer, Labels
from goldgate.core.atomic_write import write_atomically
from goldgate.core.text import pluralize, preview
from goldgate.core.values import encode_sorted
from goldgate.files.data_file import DataFile, require_mapping
from goldgate.files.spellings import fold_header, is_blank, require_label
from goldgate.files.tables.writing import csv_parts
from goldgate.files.text import BYTE_ORDER_MARK
from goldgate.records.errors import BadInput

KEY, LABEL, RUN = "sample_key", "label", "run"
_FOLDED_KEY = fold_header(KEY)
_PREFIX = "k"  # so that no spreadsheet takes a key for a number
_LAYOUT = struct.Struct(">4sIBI")


class SampleKey(NamedTuple):
    """What a row's key holds. Each row has all of it, so rows can be sorted, split or dropped."""

    population: bytes
    position: int
    group: int
    group_size: int

    def key(self) -> str:
        plain = _LAYOUT.pack(*self)
        check = hashlib.sha256(plain).digest()[:4]
        return _PREFIX + (check + _masked(plain, check)).hex()

    @classmethod
    def read(cls, key: Any) -> "SampleKey":
        try:
            data = bytes.fromhex(str(key).strip().lower().removeprefix(_PREFIX))
            pick = cls(*_LAYOUT.unpack(_masked(data[4:], data[:4])))
            if pick.key() == _PREFIX + data.hex():
                return pick
        except (ValueError, struct.error):
            pass
        raise BadInput(
            f"{preview(key)} is not a key that --sample wrote",
            remedy=f"Restore the cell, or remove the row. Fill in only the `{LABEL}` column.",
            path=(KEY,),
        )


def _masked(data: bytes, check: bytes) -> bytes:
    """Scramble or restore a key, so that rows with the same verdict do not look alike."""
    return bytes(
        a ^ b for a, b in zip(data, hashlib.shake_128(check).digest(len(data)), strict=True)
    )


def hash_answers(answers: Sequence[GradedAnswer]) -> bytes:
    """Return a hash that changes with any answer, since a label says nothing of another one."""
    digest = hashlib.sha256()
    for answer in answers:
        digest.update(encode_sorted([answer.case, answer.input, answer.output, answer.actions]))
    return digest.digest()[:4]


def check_new_sheet(path: Path) -> None:
    """Raise `BadInput` unless the path is that of a CSV file that does not exist yet."""
    if path.suffix.lower() != ".csv":
        raise BadInput("the sheet is written as CSV", remedy="End its name in .csv.", file=path)
    if os.path.lexists(path):
        raise BadInput(
            "the file exists, and may hold someone's labels",
            remedy="Give --out another name, or delete it.",
            file=path,
        )


def write_sheet(
    path: Path, answers: Sequence[GradedAnswer], picks: Sequence[SampleKey], run: str | None
) -> None:
    rows = []
    for pick in picks:
        answer = answers[pick.position]
        rows.append(
            {
                "case": answer.case,
                "question": answer.input,
                "expected": answer.expected,
                "answer": answer.output,
                "actions": answer.actions or None,
                "passages": answer.passages,
                LABEL: "",
                RUN: run,
                KEY: pick.key(),
            }
        )
    columns = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    parts = csv_parts([columns, *([row[name] for name in columns] for row in rows)])
    write_atomically(path, "".join([BYTE_ORDER_MARK, *parts]).encode())


def is_sheet(table: DataFile) -> bool:
    """Return whether `--sample` wrote the table, however its headers were retyped since."""
    return _FOLDED_KEY in map(fold_header, table.item_keys)


class Sheet:
    """A filled-in sheet, as a source of labels."""

    def __init__(self, table: DataFile) -> None:
        self._path = table.path
        self._labels: dict[SampleKey, bool] = {}
        self._blank = 0
        self.run: str | None = None
        rows = table.items("rows")
        for index, row in enumerate(rows):
            with table.blame(index):
                self._read_row(require_mapping(row, "a row of the sheet"))
        if not self._labels:
            raise BadInput(
                "no row has a label",
                remedy=f"Write yes or no in the `{LABEL}` column: is the answer right?",
                file=self._path,
            )

    def _read_row(self, row: dict[str, Any]) -> None:
        row = {fold_header(header): cell for header, cell in row.items()}
        if (accepted := require_label(row.get(LABEL), LABEL)) is None:
            self._blank += 1
        elif self._labels.setdefault(SampleKey.read(row.get(_FOLDED_KEY)), accepted) != accepted:
            raise BadInput("an earlier row gives this answer the other label", remedy="Keep one.")
        elif not is_blank(row.get(RUN)):
            self.run = str(row[RUN])

    def labels(self, answers: Sequence[GradedAnswer]) -> Labels:
        population = hash_answers(answers)
        if any(p.population != population or p.position >= len(answers) for p in self._labels):
            raise BadInput(
                "this sample was drawn from other answers than these",
                remedy="Use the run, or the recording and cases, that it was drawn from, or draw "
                "a new one with --sample.",
                file=self._path,
            )
        seen = Counter((pick.group, pick.group_size) for pick in self._labels)
        found = {
            pick.position: AnswerLabel(
                accepted, pick.group_size / seen[pick.group, pick.group_size]
            )
            for pick, accepted in self._labels.items()
        }
        blank = (
            f"No label in {pluralize(self._blank, 'row')} of the sheet. Stopping early does no "
            "harm, but skipping the hard ones flatters the graders."
        )
        return Labels(found, [blank] if self._blank else [])
