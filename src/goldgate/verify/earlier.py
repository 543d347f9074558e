"""Reads the suite as it was at a git ref, as far as it can be read. None of its code is run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from glob import has_magic
from pathlib import Path
from typing import Any

from goldgate.core.shapes import convert
from goldgate.files.documents import JSON_EXTENSIONS, YAML_EXTENSIONS, read_document
from goldgate.files.text import extension
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import Settings
from goldgate.suite.cases.fixtures import Fixtures
from goldgate.suite.cases.loading import holds_drafts, load_cases
from goldgate.suite.config import SuiteConfig, recording_file
from goldgate.tracing.recording_file import read_traces
from goldgate.verify.files import FilesAtRef

_DOCUMENTS = JSON_EXTENSIONS + YAML_EXTENSIONS


class EarlierSuite:
    def __init__(self, config: SuiteConfig, files: FilesAtRef) -> None:
        assert config.document
        self._files = files
        self.unreadable: dict[str, str] = {}  # the cause, by file
        self.refused: dict[str, Any] = {}  # keys that are not valid, as they were written
        self.settings = Settings()
        today = config.root.resolve() / Path(config.document.file).name
        self._path = today if files.at_ref(today) else self._moved_from(today) or today
        self.root = self._path.parent
        # With no suite file to go by, today's still says which files to compare.
        keys = config.document.data
        with self._reading(self._path):
            keys = _keys(files.find(self._path) or today)
        for key, value in keys.items():
            try:
                if key != "$schema":
                    setattr(self.settings, key, getattr(convert({key: value}, Settings), key))
            except BadInput:
                self.refused[key] = value

    def cases(self) -> Iterator[Case]:
        """With their fixtures in place. Overlapping globs may give a case twice."""
        fixtures = self._fixtures()
        for cases in self._batches():
            for case in cases:
                with suppress(BadInput):  # the name stays, and so shows as a change
                    fixtures.resolve(case)
                yield case

    def _moved_from(self, today: Path) -> Path | None:
        """The one suite that has gone from this folder, or had this name in another."""
        found = []
        for path in self._files.gone():
            near = path.name == today.name or path.parent == today.parent
            if near and extension(path) in _DOCUMENTS and (copy := self._files.at_ref(path)):
                with suppress(BadInput):
                    found += [path] if "agent" in _keys(copy) else []
        return found[0] if len(found) == 1 else None

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            cause = ": ".join(filter(None, (error.place, error.cause)))
            self.unreadable.setdefault(os.path.relpath(path), cause)

    def _found(self, path: Path) -> Path:
        if found := self._files.find(path):
            return found
        raise BadInput("there is no such file")

    def _fixtures(self) -> Fixtures:
        named = {}
        for name, value in self.settings.fixtures.items():
            if isinstance(value, str):
                with self._reading(path := self.root / value):
                    named[name] = read_document(self._found(path)).data
            else:
                named[name] = value
        return Fixtures({k: v for k, v in named.items() if not isinstance(v, str)}, self.root, ())

    def _batches(self) -> Iterator[Sequence[Case]]:
        """Each file and inline case is read alone, so that a bad one hides no other."""
        listed, columns = self.settings.cases, self.settings.columns
        if listed is None and (recording := recording_file(self.settings.agent)):
            with self._reading(path := self.root / recording):
                traces = read_traces(self._found(path))
                yield [Case(str(t.case), t.input, tags=t.tags) for _, t in traces]
        for item in listed if isinstance(listed, list) else filter(None, [listed]):
            if not isinstance(item, str):
                with self._reading(self._path):
                    yield load_cases([item], root=self.root, columns=None).cases
                continue
            for path in self._paths(os.path.expanduser(item)):
                with self._reading(path):
                    copy = self._found(path)
                    if not (has_magic(item) and _is_no_case_file(copy)):
                        yield load_cases(copy, root=self.root, columns=columns).cases

    def _paths(self, name: str) -> list[Path]:
        path = self.root / name
        if not has_magic(name) or self._files.find(path):
            return [path]
        return self._files.matching(self.root, name)


def _keys(path: Path) -> dict[str, Any]:
    keys = read_document(path).data
    if not isinstance(keys, dict):
        raise BadInput("it is not a suite")
    return keys


def _is_no_case_file(path: Path) -> bool:
    """Those that a glob passes over: Excel's lock files, and drafts."""
    if path.name.startswith("~$"):
        return True
    return extension(path) in _DOCUMENTS and holds_drafts(read_document(path).data)
