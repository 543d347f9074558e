"""The suite's files, as they travel to a worker that has no disk in common with the command."""

import os
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from goldgate.core.limits import Limit
from goldgate.files.text import read_text, unreadable

IGNORE_FILE = ".goldgateignore"
_SIZE = Limit("GOLDGATE_MAX_SEND_MIB", 64, "MiB", 2**20)
_LEFT_OUT = (
    *(".*", "__pycache__", "node_modules", "store.db*", "goldgate.*.json"),
    *("*.env", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "credentials", "credentials.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)


class Entry(msgspec.Struct, array_like=True):
    path: str
    content: bytes | None = None  # None for a folder
    executable: bool = False


class Bundle(msgspec.Struct):
    """Paths start at the folder that holds all of it, so `../` leads where it did."""

    root: str  # the suite's folder
    entries: list[Entry]
    imports: list[str]  # folders for Python's module search

    def unpack(self, folder: Path) -> None:
        for entry in self.entries:
            path = folder / entry.path
            (path if entry.content is None else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.content is not None:
                path.write_bytes(entry.content)
                path.chmod(0o700 if entry.executable else 0o600)


def pack(
    root: Path, others: Iterable[Path], *, imports: Iterable[Path], withheld: Collection[Path]
) -> Bundle:
    """The suite's folder, and other files and folders that it needs. `root` is a real path."""
    chooser = _Chooser(root, withheld)
    tops = [root, *(each for each in others if each.is_dir() or chooser.wants(each))]
    base = Path(os.path.commonpath(tops))
    paths = sorted({path for top in tops for path in chooser.under(top, ())})
    try:
        files = {path: path.stat() for path in paths if path.is_file()}
        _refuse_if_large(root, {path: about.st_size for path, about in files.items()})
        entries = [
            Entry(str(path.relative_to(base)), path.read_bytes(), bool(files[path].st_mode & 0o100))
            if path in files
            else Entry(str(path.relative_to(base)))
            for path in paths
        ]
    except OSError as error:
        refusal = unreadable(Path(error.filename), error)
        refusal.remedy += f" If the workers don't need it, list it in {IGNORE_FILE}."
        raise refusal from None
    searched = [str(each.relative_to(base)) for each in imports if each.is_relative_to(base)]
    return Bundle(str(root.relative_to(base)), entries, searched)


class _Chooser:
    def __init__(self, root: Path, withheld: Collection[Path]) -> None:
        self._root = root
        self._withheld = {os.path.realpath(path) for path in withheld}
        own = read_text(root / IGNORE_FILE).splitlines() if (root / IGNORE_FILE).is_file() else []
        rules = [line.strip() for line in own if line.strip() and not line.startswith("#")]
        self._rules = [*_LEFT_OUT, *rules]

    def under(self, path: Path, above: tuple[str, ...]) -> Iterator[Path]:
        """Links are followed. `above` has the real folders on the way, so that a loop ends."""
        real = os.path.realpath(path)
        if real in above or real in self._withheld:
            return
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):
            yield path
            for child in path.iterdir():
                if self.wants(child):
                    yield from self.under(child, (*above, real))

    def wants(self, path: Path) -> bool:
        relative = os.path.relpath(path, self._root)
        for rule in reversed(self._rules):
            pattern = rule.removeprefix("!").rstrip("/")
            if fnmatchcase(relative if "/" in pattern else path.name, pattern.lstrip("/")):
                return rule.startswith("!")
        is_environment = any(os.path.exists(path / mark) for mark in ("pyvenv.cfg", "conda-meta"))
        return not is_environment and relative.encode(errors="replace").decode() == relative


def _refuse_if_large(root: Path, sizes: dict[Path, int]) -> None:
    if (total := sum(sizes.values())) > _SIZE.value:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]
        named = (f"{os.path.relpath(p, root)} ({sizes[p] / 2**20:,.1f} MiB)" for p in largest)
        error = _SIZE.exceeded(f"sending {total / 2**20:,.1f} MiB of files to the workers")
        error.remedy = (
            f"The largest: {', '.join(named)}.\nList what the agent does not need in "
            f"{IGNORE_FILE} beside the suite, or raise the limit with {_SIZE.setting}."
        )
        raise error
