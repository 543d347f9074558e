"""What of a suite goes to the workers: how to run its trials, and never their answers."""

import glob
import os
import re
import shlex
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from goldgate.agents.base import Agent
from goldgate.cluster.bundle import Bundle, pack
from goldgate.core.values import encode
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.settings import Settings
from goldgate.records.traits import Trait, keys_with
from goldgate.store.runs import Location
from goldgate.suite.config import SuiteConfig

_PYTHON_FILE = re.compile(r"(.+\.py)(:[\w.]+)?")


class BundleBuilder:
    """Learns which files to send from the settings and cases that it makes portable."""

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

    def question(self, case: Case) -> Case:
        """A reference function goes along, since it must see the trial's own sandboxes."""
        sent = Case(**self._sent_keys(case))
        if reference := case.reference:
            sent.expected = {"python": self._portable(reference, "expected")}
        return sent

    def bundle(self, agent: Agent, store: Location) -> Bundle:
        homes = {Path(os.path.abspath(home)) for home in agent.imported()}
        listed = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        imports = [Path(folder).resolve() for folder in listed]
        # What was found elsewhere came through an editable install, or the like.
        imports += sorted({home.parent for home in homes} - {self._root, *self._named, *imports})
        withheld = [*self._answers(), *_files_of(store)]
        return pack(self._root, self._named | homes, imports=imports, withheld=withheld)

    def _answers(self) -> list[Path]:
        config, gate = self._config, self._config.settings.gate
        loaded = config.cases()
        files = {loaded.file_of(index) for index in range(len(loaded.cases))}
        files.add(str(config.document.file) if config.document else None)
        baseline = [config.root / gate.regression.baseline] if gate and gate.regression else []
        return [*map(Path, filter(None, files)), *baseline]

    def _sent_keys(self, record: Settings | Case) -> dict[str, Any]:
        sent = {key: getattr(record, key) for key in keys_with(type(record), Trait.SENT)}
        for key in keys_with(type(record), Trait.SENT | Trait.NAMES_FILES):
            sent[key] = self._portable(sent[key], key)
        return sent

    def _portable(self, value: Any, *keys: str) -> Any:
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
                return {name: self._portable(tool, *keys, name) for name, tool in value.items()}
            return {key: self._portable(item, *keys) for key, item in value.items()}
        if isinstance(value, msgspec.Struct):
            naming = keys_with(type(value), Trait.NAMES_FILES)
            return replace(value, **{k: self._portable(getattr(value, k), *keys) for k in naming})
        if isinstance(value, list | tuple):
            return [self._portable(item, *keys) for item in value]
        return self._path(os.fspath(value)) if isinstance(value, str | os.PathLike) else value

    def _path(self, text: str) -> str:
        """Text that names a file of the suite, as it is found from the suite's folder."""
        code = _PYTHON_FILE.fullmatch(text)
        written, function = (code[1], code[2] or "") if code else (text, "")
        path = Path(os.path.normpath(self._root / written))
        if path.is_relative_to(self._config.root):  # which may be a link to the real one
            path = self._root / path.relative_to(self._config.root)
        if not os.path.isfile(path):
            return text
        inside = path.is_relative_to(self._root)
        is_program = not code and os.access(path, os.X_OK) and (not inside or _installed(path))
        if os.path.isabs(written) and (is_program or _installed(path)):
            return text  # each worker has its own
        if not _installed(path):
            self._named.add(_code_around(path) if code else path)
        if not os.path.isabs(written):
            return text
        return os.path.join(".", os.path.relpath(path, self._root)) + function


def _files_of(store: Location) -> list[Path]:
    """With its journal and locks. A store that is a folder is known by its files' names."""
    if store is None or not os.path.isfile(store):
        return []
    return [Path(store), *map(Path, glob.glob(glob.escape(os.fspath(store)) + "-*"))]


def _installed(path: Path) -> bool:
    return any(os.path.exists(folder / "pyvenv.cfg") for folder in path.parents)


def _code_around(file: Path) -> Path:
    """Its folder, or the whole package that it is part of."""
    folder = file.parent
    while all((each / "__init__.py").is_file() for each in (folder, folder.parent)):
        folder = folder.parent
    return folder
