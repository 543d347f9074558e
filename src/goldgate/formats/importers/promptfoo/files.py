"""Follows a configuration's references to files, within its own folder."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from goldgate.core.values import UntypedText
from goldgate.files.data_file import mapping
from goldgate.files.tables.reading import is_table
from goldgate.files.text import extension, read_text
from goldgate.formats.importers.fields import retyped
from goldgate.formats.importers.leftovers import Unportable
from goldgate.formats.importers.source import Source
from goldgate.records.errors import BadInput

FILE = "file://"
_DATA = (".yaml", ".yml", ".json", ".jsonl", ".csv", ".xlsx", ".xls")
_TEXT = (".txt", ".md", ".json", ".html", ".xml", ".csv")
_HEADERS = ("__expected", "__expected1", "__description")

# In a cell, anything that does not start with the name of a type is the text to equal.
_TYPES = (
    r"i?contains(?:-\w+)?|equals|regex|starts-with|is-[\w-]+|latency|cost|levenshtein|word-count"
    r"|similar(?::(?:cosine|dot|euclidean))?|javascript|python|ruby|webhook|fn|eval|grade|pi|bleu"
    r"|gleu|meteor|rouge-n|perplexity(?:-score)?|classifier|moderation|guardrails|factuality"
    r"|[a-z]+-rubric|g-eval|model-graded-\w+|answer-relevance|(?:context|conversation)-\w+"
    r"|finish-reason|select-best|max-score|tool-call-f1|skill-used|trace-[\w-]+|trajectory:[\w-]+"
)
_IN_A_CELL = re.compile(rf"((?:not-)?(?:{_TYPES}))(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)


class Files:
    def __init__(self, config: Source) -> None:
        self._root = config.path.parent.resolve()

    def sources(self, reference: str) -> list[Source]:
        return [
            Source(path, headers=_HEADERS, label=path.relative_to(self._root).as_posix())
            for path in self._find(reference, _DATA)
        ]

    def texts(self, reference: str) -> list[str]:
        return [read_text(path).strip() for path in self._find(reference, _TEXT)]

    def _find(self, reference: str, extensions: tuple[str, ...]) -> list[Path]:
        pattern = reference.removeprefix(FILE)
        if "://" in pattern:
            raise Unportable("nothing is fetched")
        if extension(Path(pattern)) not in extensions and not pattern.endswith("*"):
            raise Unportable(f"no code is run, and only {', '.join(extensions)} are read there")
        outside = Unportable("it is outside the configuration's folder; copy it in")
        if "\0" in pattern or not (self._root / pattern).resolve().is_relative_to(self._root):
            raise outside
        names = sorted(glob.glob(pattern, root_dir=self._root, recursive=True))
        paths = [path.resolve() for name in names if (path := self._root / name).is_file()]
        if not paths:
            remedy = "Paths are relative to the configuration. Import it where its files are."
            raise BadInput(f"no file matches {reference}", remedy=remedy)
        if not all(path.is_relative_to(self._root) for path in paths):
            raise outside
        if any(extension(path) not in extensions for path in paths):
            raise Unportable(f"it matches files other than {', '.join(extensions)}")
        return paths


def data_in(source: Source) -> Any:
    """A cell is always text, and YAML's 1.10 is a number."""
    return retyped(source.data, str if is_table(source.path) else UntypedText.typed)


def tests_in(source: Source) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each with its keys in the file."""
    data = data_in(source)
    if not isinstance(data, list):
        yield (), data
        return
    for index, item in enumerate(data):
        yield (index,), _test_of(mapping(item, "a row")) if is_table(source.path) else item


def _test_of(row: dict[str, Any]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}}
    for column, cell in row.items():
        if not column.startswith("__"):
            test["vars"][column] = "" if cell is None else cell
        elif cell is None:
            continue
        elif column.startswith("__expected"):
            test["assert"].append(_assertion_of(str(cell).strip()))
        elif column.startswith("__metadata:"):
            test["metadata"][column.removeprefix("__metadata:")] = cell
        elif column == "__threshold":
            test["threshold"] = UntypedText(cell).typed()
        elif column in ("__prefix", "__suffix", "__metric"):
            test.setdefault("options", {})[column[2:]] = cell
        else:
            test[column[2:]] = cell
    return test


def _assertion_of(cell: str) -> dict[str, Any]:
    if not (found := _IN_A_CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    kind, threshold, value = found.groups()
    return {
        "type": kind,
        "value": value and value.strip(),
        "threshold": threshold and float(threshold),
    }
