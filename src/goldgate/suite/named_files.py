"""Lists the files that a suite names."""

import os
from collections.abc import Iterator
from glob import iglob
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from goldgate.records.settings import Settings
from goldgate.records.traits import Trait, keys_with


class NamedFile(NamedTuple):
    key: str  # of the suite
    path: Path


def list_named_files(settings: Settings, root: Path) -> Iterator[NamedFile]:
    """Yield each existing file that a text names under a key with `Trait.NAMES_FILES`."""
    for key in keys_with(Settings, Trait.NAMES_FILES):
        for name in _list_names(key, getattr(settings, key), root):
            if os.path.isfile(root / name):  # most texts of a suite are no file's name
                yield NamedFile(key, root / name)


def _list_names(key: str, value: Any, root: Path) -> Iterator[str]:
    if key == "cases":
        for pattern in value if isinstance(value, list) else [value]:
            if isinstance(pattern, str):  # an inline case is data
                name = os.path.expanduser(pattern)
                yield name
                yield from iglob(name, root_dir=root, recursive=True)
    elif key == "fixtures":
        yield from (state for state in value.values() if isinstance(state, str))
    else:
        for text in _list_texts(value):
            module, marker, _ = text.rpartition(".py:")
            yield f"{module}.py" if marker else text


def _list_texts(value: Any) -> Iterator[str]:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _list_texts(item)
