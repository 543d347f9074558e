"""What of a suite is sent to a cluster's workers: its settings and files, never its answers."""

import glob
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from goldgate.agents.base import Agent
from goldgate.core.limits import Limit
from goldgate.core.values import encode
from goldgate.files.attachments import FILE, list_attached, map_case
from goldgate.files.text import read_text, unreadable
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import Settings
from goldgate.records.traits import Trait, keys_with
from goldgate.store.runs import Location
from goldgate.suite.config import SuiteConfig

IGNORE_FILE = ".goldgateignore"
_SIZE = Limit("GOLDGATE_MAX_SEND_MIB", 64, "MiB", 2**20)
_LEFT_OUT = (
    *(".*", "__pycache__", "node_modules", "store.db*", "goldgate.*.json", "*.recordings"),
    *("*.env", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "credentials", "credentials.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)
_PYTHON_FILE = re.compile(r"(.+\.py)(:[\w.]+)?")


class BundleEntry(msgspec.Struct, array_like=True):
    path: str
    content: bytes | None = None  # None for a folder
    executable: bool = False


class Bundle(msgspec.Struct):
    """The suite's files, for a worker that shares no disk with the command.

    Paths start at the folder that holds all of them, so `../` leads where it did.
    """

    root: str  # the suite's folder
    entries: list[BundleEntry]
    imports: list[str]  # folders for Python's module search

    def unpack(self, folder: Path) -> None:
        for entry in self.entries:
            path = folder / entry.path
            (path if entry.content is None else path.parent).mkdir(parents=True, exist_ok=True)
            if entry.content is not None:
                path.write_bytes(entry.content)
                path.chmod(0o700 if entry.executable else 0o600)


class BundleBuilder:
    """Makes settings and cases portable, and learns from them which files to send."""

    def __init__(self, config: SuiteConfig) -> None:
        self._config = config
        self._root = config.root.resolve()
        self._named: set[Path] = set()

    def settings(self, *, concurrency: int, read_only: bool) -> dict[str, Any]:
        """Return the suite's keys that workers get, as JSON."""
        sent = Settings(**self._sent_keys(self._config.settings))
        sent.concurrency, sent.read_only = concurrency, read_only
        if not any(case.user for case in self._config.cases().cases):
            sent.user = None
        keys: dict[str, Any] = msgspec.json.decode(encode(sent))
        return keys

    def without_answer(self, case: Case) -> Case:
        """Return the case as a remote worker may see it: no expected answer, actions or graders.

        A reference function is kept, since it must run against the trial's sandboxes.
        """
        sent = Case(**self._sent_keys(case))
        if list_attached(sent):
            sent = map_case(sent, lambda file, _: file | {FILE: self._portable_file(file[FILE])})
        if reference := case.reference:
            sent.expected = {"python": self._make_portable(reference, "expected")}
        return sent

    def build(self, agent: Agent, store: Location) -> Bundle:
        """Return the files to send. Call it once the settings and cases have been made portable."""
        homes = {Path(os.path.abspath(home)) for home in agent.imported()}
        listed = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        imports = [Path(folder).resolve() for folder in listed]
        # What was found elsewhere came through an editable install, or the like.
        imports += sorted({home.parent for home in homes} - {self._root, *self._named, *imports})
        withheld = [*self._answer_files(), *_store_files(store)]
        attached = [
            self._root / self._portable_file(f[FILE]) for f in self._config.cases().attached()
        ]
        return _pack(
            self._root,
            self._named | homes,
            imports=imports,
            withheld=withheld,
            attached=[Path(os.path.normpath(path)) for path in attached],
        )

    def _portable_file(self, name: str) -> str:
        return os.path.relpath(name, self._root) if os.path.isabs(name) else name

    def _answer_files(self) -> list[Path]:
        config, gate = self._config, self._config.settings.gate
        loaded = config.cases()
        files = {loaded.file_of(index) for index in range(len(loaded.cases))}
        files.add(str(config.document.file) if config.document else None)
        baseline = [config.root / gate.regression.baseline] if gate and gate.regression else []
        return [*map(Path, filter(None, files)), *baseline]

    def _sent_keys(self, record: Settings | Case) -> dict[str, Any]:
        sent = {key: getattr(record, key) for key in keys_with(type(record), Trait.SENT)}
        for key in keys_with(type(record), Trait.SENT | Trait.NAMES_FILES):
            sent[key] = self._make_portable(sent[key], key)
        return sent

    def _make_portable(self, value: Any, *keys: str) -> Any:
        if callable(value):
            raise BadInput(
                "a function object lives in this process, so it cannot run on a cluster",
                remedy="Name it as file.py:function, or use the local engine.",
                path=keys,
            )
        if isinstance(value, dict):
            if isinstance(command := value.get("command"), str):
                value = value | {"command": shlex.split(command)}
            if keys == ("tools",):  # an error says which tool
                return {
                    name: self._make_portable(tool, *keys, name) for name, tool in value.items()
                }
            return {key: self._make_portable(item, *keys) for key, item in value.items()}
        if isinstance(value, msgspec.Struct):
            naming = keys_with(type(value), Trait.NAMES_FILES)
            return replace(
                value, **{k: self._make_portable(getattr(value, k), *keys) for k in naming}
            )
        if isinstance(value, list | tuple):
            return [self._make_portable(item, *keys) for item in value]
        return (
            self._portable_path(os.fspath(value)) if isinstance(value, str | os.PathLike) else value
        )

    def _portable_path(self, text: str) -> str:
        """Note a file that the text names, and return the text as a worker must read it."""
        code = _PYTHON_FILE.fullmatch(text)
        written, function = (code[1], code[2] or "") if code else (text, "")
        path = Path(os.path.normpath(self._root / written))
        if path.is_relative_to(self._config.root):  # which may be a link to the real one
            path = self._root / path.relative_to(self._config.root)
        if not os.path.isfile(path):
            return text
        inside = path.is_relative_to(self._root)
        is_program = not code and os.access(path, os.X_OK) and (not inside or _is_installed(path))
        if os.path.isabs(written) and (is_program or _is_installed(path)):
            return text  # each worker has its own
        if not _is_installed(path):
            self._named.add(_code_around(path) if code else path)
        if not os.path.isabs(written):
            return text
        return os.path.join(".", os.path.relpath(path, self._root)) + function


def _pack(
    root: Path,
    others: Iterable[Path],
    *,
    imports: Iterable[Path],
    withheld: Collection[Path],
    attached: Collection[Path] = (),
) -> Bundle:
    """Return the suite's folder and the other paths as a bundle. `root` is a real path."""
    file_filter = _FileFilter(root, withheld)
    tops = [root, *(each for each in others if each.is_dir() or file_filter.wants(each))]
    tops += attached  # whatever the ignore file says
    base = Path(os.path.commonpath(tops))
    paths = sorted({path for top in tops for path in file_filter.walk(top, ())})
    try:
        files = {path: path.stat() for path in paths if path.is_file()}
        _refuse_if_large(root, {path: about.st_size for path, about in files.items()})
        entries = [
            BundleEntry(
                str(path.relative_to(base)), path.read_bytes(), bool(files[path].st_mode & 0o100)
            )
            if path in files
            else BundleEntry(str(path.relative_to(base)))
            for path in paths
        ]
    except OSError as error:
        refusal = unreadable(Path(error.filename), error)
        refusal.remedy += f" If the workers don't need it, list it in {IGNORE_FILE}."
        raise refusal from None
    searched = [str(each.relative_to(base)) for each in imports if each.is_relative_to(base)]
    return Bundle(str(root.relative_to(base)), entries, searched)


class _FileFilter:
    """Chooses the files to send, by the built-in rules and those of the ignore file.

    These are not git's rules: `*` also matches `/`, and `logs/` also matches a file.
    """

    def __init__(self, root: Path, withheld: Collection[Path]) -> None:
        self._root = root
        self._withheld = {os.path.realpath(path) for path in withheld}
        own = read_text(root / IGNORE_FILE).splitlines() if (root / IGNORE_FILE).is_file() else []
        rules = [line.strip() for line in own if line.strip() and not line.startswith("#")]
        self._rules = [*_LEFT_OUT, *rules]

    def walk(self, path: Path, above: tuple[str, ...]) -> Iterator[Path]:
        """Yield the path and all that is wanted below it, following links.

        `above` has the real folders on the way, so that a loop ends.
        """
        real = os.path.realpath(path)
        if real in above or real in self._withheld:
            return
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path) and os.access(path, os.R_OK | os.X_OK):
            yield path
            for child in path.iterdir():
                if self.wants(child):
                    yield from self.walk(child, (*above, real))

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


def _store_files(store: Location) -> list[Path]:
    """Return a store's file, journal and locks. A store folder is known by its files' names."""
    if store is None or not os.path.isfile(store):
        return []
    return [Path(store), *map(Path, glob.glob(glob.escape(os.fspath(store)) + "-*"))]


def _is_installed(path: Path) -> bool:
    return any(os.path.exists(folder / "pyvenv.cfg") for folder in path.parents)


def _code_around(file: Path) -> Path:
    """Return the file's folder, or the whole package that it is part of."""
    folder = file.parent
    while all((each / "__init__.py").is_file() for each in (folder, folder.parent)):
        folder = folder.parent
    return folder
