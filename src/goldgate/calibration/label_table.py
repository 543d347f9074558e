"""Labels from any table of verdicts, joined to the answers by their text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from goldgate.core.text import format_names, pluralize
from goldgate.files.data_file import DataFile
from goldgate.files.spellings import require_label
from goldgate.files.tables.answer_columns import find_columns
from goldgate.records.calibration import Answer, Label, Labels
from goldgate.records.errors import BadInput
from goldgate.records.labels import canonical

Key = tuple[str, ...]
_FIELDS = {"question": "input", "answer": "output", "id": "case"}
_JOINS = (("question", "answer"), ("id", "answer"), ("id",))  # the surest first


class VerdictTable:
    run = None

    def __init__(self, table: DataFile) -> None:
        self._path = table.path
        rows, headers = table.items("rows"), table.headers("a row with a verdict")
        columns = find_columns(headers, {})
        self._roles = next((join for join in _JOINS if columns.keys() >= set(join)), ())
        if "verdict" not in columns or not self._roles:
            raise BadInput(
                f"these are not labels; the columns are {format_names(headers, 12)}",
                remedy="Name the columns `question`, `answer` and `label`, or `case` and `label`.",
                file=self._path,
            )
        self._said: dict[Key, list[bool]] = defaultdict(list)
        for index, row in enumerate(rows):
            with table.blame(index):
                accepted = require_label(row.get(columns["verdict"]), columns["verdict"])
            if accepted is not None:
                key = tuple(_text(row.get(columns[role])) for role in self._roles)
                self._said[key].append(accepted)

    def labels(self, answers: Sequence[Answer]) -> Labels:
        alike: dict[Key, list[Key]] = defaultdict(list)
        for key in self._said:
            alike[_unquoted(key)].append(key)
        positions: dict[Key, list[int]] = defaultdict(list)
        for position, answer in enumerate(answers):
            key = tuple(_text(getattr(answer, _FIELDS[role])) for role in self._roles)
            partners = [key] if key in self._said else alike.get(_unquoted(key), [])
            if len(partners) == 1:
                positions[partners[0]].append(position)

        found: dict[int, Label] = {}
        unclear = 0
        for key, own in positions.items():
            said = self._said[key]
            if len(said) == len(own):
                found.update(zip(own, map(Label, said), strict=True))
            elif len(set(said)) == 1 and ("answer" in self._roles or len(own) == 1):
                found.update(dict.fromkeys(own, Label(said[0])))
            else:
                unclear += len(said)
        joined_on = " and ".join(self._roles)
        if not found:
            raise BadInput(
                f"no label matches one trial by its {joined_on}",
                remedy="Check that these are labels of this suite's answers, or pick some to "
                "label with --sample.",
                file=self._path,
            )
        stray = sum(len(said) for key, said in self._said.items() if key not in positions)
        faults = (
            (stray, f"no trial has the same {joined_on}"),
            (unclear, "they contradict each other, or do not say which repeat they are about"),
        )
        return Labels(
            found, [f"{pluralize(n, 'label')} left out: {why}." for n, why in faults if n]
        )


def _text(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else canonical(value).decode()
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _unquoted(key: Key) -> Key:
    """Saving a table often loses or curls its quote marks."""
    return tuple(re.sub("[\"'\u2018\u2019\u201c\u201d]", "", text) for text in key)
