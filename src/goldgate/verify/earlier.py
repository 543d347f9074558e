"""Reads the suite as it was at a git ref, as far as it can be read. None of its code is run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from glob import glob, has_magic
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from goldgate.core.atomic_write import write_atomically
from goldgate.core.shapes import convert
from goldgate.files.attachments import Attacher
from goldgate.files.documents import JSON_EXTENSIONS, YAML_EXTENSIONS, read_document
from goldgate.files.git import GitRef, git
from goldgate.files.text import extension
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import Settings
from goldgate.suite.cases.loading import Fixtures, holds_drafts, load_cases
from goldgate.suite.config import SuiteConfig, recording_file
from goldgate.suite.definition.code import list_files
from goldgate.tracing.recording_file import read_traces

_MOST_LINKS = 40

_DOCUMENTS = JSON_EXTENSIONS + YAML_EXTENSIONS


class FilesAtRef:
    """Copies of the files at a git ref, asked for by absolute paths in the working copy."""

    def __init__(self, ref: GitRef, root: Path, scratch: Path) -> None:
        top = git(root, "rev-parse", "--show-toplevel") or bytes(root)
        self.top = Path(os.fsdecode(top).removesuffix("\n"))
        self.untracked: dict[Path, None] = {}  # asked for, and found only in the working copy
        self._ref, self._scratch, self._tree = ref, scratch, ref.tree()

    def at_ref(self, path: Path) -> Path | None:
        """Return the file's copy, or None if the ref has no such file."""
        name = self._name(path)
        if name not in self._tree:
            return None
        # Under the name asked for, since a link's ending says what format the file has.
        copy = self._scratch / "files" / f"{name}.copy" / path.name
        if not copy.exists():
            write_atomically(copy, self._content(name))
        return copy

    def find(self, path: Path) -> Path | None:
        """Return the file's copy. Today's file stands in for an uncommitted one, and is noted."""
        if copy := self.at_ref(path):
            return copy
        if not os.path.isfile(path):
            return None
        self.untracked[path] = None
        return path

    def matching(self, root: Path, pattern: str) -> list[Path]:
        """Return the paths that fitted a glob at the ref, and today's that git ignores."""
        parts = Path(pattern).parts
        fixed = list(takewhile(lambda part: not has_magic(part), parts[:-1]))
        folder, rest = root.joinpath(*fixed), os.path.join(*parts[len(fixed) :])
        today = [folder / name for name in glob(rest, root_dir=folder, recursive=True)]
        inside, names = self._name(folder), self._scratch / "names"
        if inside is None:
            return sorted(filter(os.path.isfile, today))
        for name in self._tree:  # empty files, so that the rules are those of the real glob
            path = PurePosixPath(name)
            if fnmatchcase(path.name, parts[-1]) and path.is_relative_to(inside):
                (names / name).parent.mkdir(parents=True, exist_ok=True)
                (names / name).touch()
        found = glob(rest, root_dir=names / inside, recursive=True)
        then = {folder / name for name in found if (names / inside / name).is_file()}
        new = [path for path in today if path not in then and path.is_file()]
        return sorted([*then, *(p for p in new if git(self.top, "check-ignore", str(p)))])

    def under(self, folder: Path) -> list[Path]:
        """Return the folder's files at the ref, or today's if it had none."""
        if (inside := self._name(folder)) is None:
            return []
        names = (name for name in self._tree if name.startswith(f"{inside}/"))
        then = [folder / name.removeprefix(f"{inside}/") for name in names]
        new = [path for path in list_files(folder) if path not in then]
        return then + [p for p in new if not then or git(self.top, "check-ignore", str(p))]

    def gone(self) -> list[Path]:
        """Return the files that the working copy no longer has."""
        return [path for name in self._tree if not os.path.lexists(path := self.top / name)]

    def _name(self, path: Path) -> str | None:
        """Return the path from the repository's top, through the old links; None if outside."""
        for _ in range(_MOST_LINKS):
            path = Path(os.path.normpath(path))
            if not path.is_relative_to(self.top):
                return None
            for step in (*reversed(path.parents), path):
                name = os.path.relpath(step, self.top)
                if (entry := self._tree.get(name)) and entry.is_link:
                    target = os.fsdecode(self._ref.read_blob(entry.blob, step))
                    path = step.parent / target / path.relative_to(step)
                    break
            else:
                return name
        return None

    def _content(self, name: str) -> bytes:
        """Return a file's bytes, from the working copy if unchanged: git may hold a pointer."""
        blob, path = self._tree[name].blob, self.top / name
        if path.is_file() and git(self.top, "hash-object", "--", name) == f"{blob}\n".encode():
            return path.read_bytes()
        return self._ref.read_blob(blob, path)


class EarlierSuite:
    """The settings and cases at a git ref. What cannot be read is noted, and not raised."""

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
            keys = _read_keys(files.find(self._path) or today)
        for key, value in keys.items():
            try:
                if key != "$schema":
                    setattr(self.settings, key, getattr(convert({key: value}, Settings), key))
            except BadInput:
                self.refused[key] = value

    def cases(self) -> Iterator[Case]:
        """Yield the cases with their fixtures in place. Overlapping globs may repeat a case."""
        fixtures = self._fixtures()
        for cases in self._case_batches():
            for case in cases:
                with suppress(BadInput):  # the name stays, and so shows as a change
                    fixtures.resolve(case)
                yield case

    def _moved_from(self, today: Path) -> Path | None:
        """Return the one suite that has gone from this folder, or had this name in another."""
        found = []
        for path in self._files.gone():
            near = path.name == today.name or path.parent == today.parent
            if near and extension(path) in _DOCUMENTS and (copy := self._files.at_ref(path)):
                with suppress(BadInput):
                    if "agent" in _read_keys(copy):
                        found.append(path)
        return found[0] if len(found) == 1 else None

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            cause = ": ".join(filter(None, (error.place, error.cause)))
            self.unreadable.setdefault(os.path.relpath(path), cause)

    def _require(self, path: Path) -> Path:
        if found := self._files.find(path):
            return found
        raise BadInput("there is no such file")

    def _fixtures(self) -> Fixtures:
        named = {}
        for name, value in self.settings.fixtures.items():
            if isinstance(value, str):
                with self._reading(path := self.root / value):
                    named[name] = read_document(self._require(path)).data
            else:
                named[name] = value
        return Fixtures({k: v for k, v in named.items() if not isinstance(v, str)}, self.root, ())

    def _case_batches(self) -> Iterator[Sequence[Case]]:
        """Yield the cases of each file and inline entry, so that a bad one hides no other."""
        listed, columns = self.settings.cases, self.settings.columns
        if listed is None and (recording := recording_file(self.settings.agent)):
            with self._reading(path := self.root / recording):
                traces = read_traces(self._require(path))
                yield [Case(str(t.case), t.input, tags=t.tags) for _, t in traces]
        load = partial(load_cases, root=self.root, attacher=Attacher(self.root, self._files.find))
        for item in listed if isinstance(listed, list) else filter(None, [listed]):
            if not isinstance(item, str):
                with self._reading(self._path):
                    yield load([item], columns=None).cases
                continue
            for path in self._paths(os.path.expanduser(item)):
                with self._reading(path):
                    copy = self._require(path)
                    if not (has_magic(item) and _is_no_case_file(copy)):
                        yield load(copy, columns=columns).cases

    def _paths(self, name: str) -> list[Path]:
        path = self.root / name
        if not has_magic(name) or self._files.find(path):
            return [path]
        return self._files.matching(self.root, name)


def _read_keys(path: Path) -> dict[str, Any]:
    keys = read_document(path).data
    if not isinstance(keys, dict):
        raise BadInput("it is not a suite")
    return keys


def _is_no_case_file(path: Path) -> bool:
    """Return whether a glob passes over this file, as it does Excel's lock files and drafts."""
    if path.name.startswith("~$"):
        return True
    return extension(path) in _DOCUMENTS and holds_drafts(read_document(path).data)
