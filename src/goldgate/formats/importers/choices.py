"""Finds what a data set's question cannot be answered without: its choices, or its passage."""

import re
from typing import Any

from goldgate.files.spellings import fold_header, is_blank
from goldgate.formats.importers.fields import parse_collection

_ALL_IN_ONE = ("choices", "options", "answerchoices", "answeroptions", "endings")
_ONE_EACH = re.compile(r"(?:option|choice|answer|ending)(?P<long>[a-j]|\d)|(?:op)?(?P<short>[a-j])")


class GivenColumns:
    """The columns that go to the agent with the question."""

    def __init__(self, headers: list[str], rows: list[dict[str, Any]]) -> None:
        """`headers` are those that have no other role."""
        folded = {fold_header(header): header for header in headers}
        # Unless the answers point into it, a `context` may be what an agent once retrieved.
        answers = rows[0].get("answers")
        points_in = isinstance(answers, dict) and "answer_start" in answers
        self._passage = folded.get("passage") or (folded.get("context") if points_in else None)
        self._list = next((folded[name] for name in _ALL_IN_ONE if name in folded), None)
        # Under these names there may also be a model's settings or replies, or the solution.
        if self._list and not all(_are_choices(_read_choices(r.get(self._list))) for r in rows):
            self._list = None
        self._labelled = {} if self._list else _find_labelled(folded)
        self.headers = [*filter(None, (self._passage, self._list)), *self._labelled.values()]

    def make_input(self, question: Any, row: dict[str, Any]) -> Any:
        """Return {question, choices, passage} with what the table has, or the question alone."""
        given = {"question": question}
        if self._list:
            given["choices"] = _read_choices(row.get(self._list))
        elif self._labelled:
            cells = {label: row.get(header) for label, header in self._labelled.items()}
            given["choices"] = {label: cell for label, cell in cells.items() if not is_blank(cell)}
        if self._passage:
            given["passage"] = row.get(self._passage)
        return given if self.headers else question


def _find_labelled(folded: dict[str, str]) -> dict[str, str]:
    """Return the header of each label, where there are columns such as A and B, or option_1."""
    found = {
        (match["long"] or match["short"]).upper(): header
        for name, header in folded.items()
        # answer_1 and answer_2 are likelier to be two right answers.
        if (match := _ONE_EACH.fullmatch(name)) and not re.fullmatch(r"answer\d", name)
    }
    starts = any(set(first_two) <= found.keys() for first_two in ("AB", "01", "12"))
    return dict(sorted(found.items())) if starts else {}


def _read_choices(cell: Any) -> Any:
    """Return a list, or a mapping from label to text where the data set has labels."""
    choices = parse_collection(cell)
    match choices:
        case {"label": list(labels), "text": list(texts)} if len(labels) == len(texts):
            return dict(zip(map(str, labels), texts, strict=True))
        case [_, *_] if all(isinstance(c, dict) and {"label", "text"} <= c.keys() for c in choices):
            return {str(choice["label"]): choice["text"] for choice in choices}
    return choices


def _are_choices(value: Any) -> bool:
    if isinstance(value, dict):
        return all(len(str(label)) <= 3 for label in value) and _are_choices(list(value.values()))
    return not isinstance(value, list) or not any(isinstance(item, dict | list) for item in value)
