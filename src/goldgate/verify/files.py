"""Copies a ref's files to a scratch folder as they are needed, for the usual readers to open."""

import os
from fnmatch import fnmatchcase
from glob import glob, has_magic
from itertools import takewhile
from pathlib import Path, PurePosixPath

from goldgate.core.atomic_write import write_atomically
from goldgate.files.git import GitRef, git
from goldgate.suite.definition.code import files_under

_MOST_LINKS = 40


class FilesAtRef:
    """Takes absolute paths in the working copy."""

    def __init__(self, ref: GitRef, root: Path, scratch: Path) -> None:
        top = git(root, "rev-parse", "--show-toplevel") or bytes(root)
        self.top = Path(os.fsdecode(top).removesuffix("\n"))
        self.untracked: dict[Path, None] = {}  # asked for, and found only in the working copy
        self._ref, self._scratch, self._tree = ref, scratch, ref.tree()

    def at_ref(self, path: Path) -> Path | None:
        """The copy, or None if the ref has no such file."""
        name = self._name(path)
        if name not in self._tree:
            return None
        # Under the name asked for, since a link's ending says what format the file has.
        copy = self._scratch / "files" / f"{name}.copy" / path.name
        if not copy.exists():
            write_atomically(copy, self._content(name))
        return copy

    def find(self, path: Path) -> Path | None:
        """Today's file stands in for one that was not committed, and is noted."""
        if copy := self.at_ref(path):
            return copy
        if not os.path.isfile(path):
            return None
        self.untracked[path] = None
        return path

    def matching(self, root: Path, pattern: str) -> list[Path]:
        """The paths that fitted a glob at the ref, and today's that git would never take."""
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
        """The folder's files at the ref, or today's if it had none."""
        if (inside := self._name(folder)) is None:
            return []
        names = (name for name in self._tree if name.startswith(f"{inside}/"))
        then = [folder / name.removeprefix(f"{inside}/") for name in names]
        new = [path for path in files_under(folder) if path not in then]
        return then + [p for p in new if not then or git(self.top, "check-ignore", str(p))]

    def gone(self) -> list[Path]:
        """The files that the working copy no longer has."""
        return [path for name in self._tree if not os.path.lexists(path := self.top / name)]

    def _name(self, path: Path) -> str | None:
        """The path from the repository's top, through the links as they were. None if outside."""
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
        """An unchanged file is taken from the working copy, since git may hold only a pointer."""
        blob, path = self._tree[name].blob, self.top / name
        if path.is_file() and git(self.top, "hash-object", "--", name) == f"{blob}\n".encode():
            return path.read_bytes()
        return self._ref.read_blob(blob, path)
