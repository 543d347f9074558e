"""Keeps a command's output from replacing a file that goldgate did not write, or an input."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import iglob
from pathlib import Path
from typing import Any

from goldgate.cli.own_files import may_replace
from goldgate.records.errors import BadInput
from goldgate.run.baseline import baseline_path
from goldgate.run.calibration import calibration_path
from goldgate.store.location import file_of
from goldgate.suite.config import SuiteConfig

_MAY_NAME_FILES = ("agent", "graders", "tools", "approval", "sandboxes", "redteam")


def refuse_overwriting(
    outputs: Mapping[str, str | None],
    config: SuiteConfig,
    store: str | None,
    shards: Iterable[str] = (),
) -> None:
    """`outputs` has the file of each flag, by the flag's name without dashes."""
    existing = {
        flag: path
        for flag, path in outputs.items()
        if path and os.path.isfile(path) and not (path == "-" and flag in ("csv", "jsonl"))
    }
    if not existing:
        return
    for what, path in _inputs(config, store, shards):
        for flag, output in existing.items():
            with suppress(OSError, ValueError):  # most texts of a suite are no file's name
                if os.path.samefile(output, path):
                    remedy = f"Give --{flag} the name of another file."
                    raise BadInput(f"--{flag} would overwrite {what}", remedy=remedy, file=output)
    for flag, output in existing.items():
        if not may_replace(flag, output):
            raise BadInput(
                f"--{flag} would overwrite a file that is no earlier output of --{flag}",
                remedy=f"Give --{flag} the name of another file, or delete this one first.",
                file=output,
            )


def _inputs(
    config: SuiteConfig, store: str | None, shards: Iterable[str]
) -> Iterator[tuple[str, Path]]:
    root, settings = config.root, config.settings
    yield from (("a shard that is being merged", Path(shard)) for shard in shards)
    yield "the store", file_of(store, root)
    yield "the baseline", baseline_path(config)
    yield "the calibration", calibration_path(config)
    if config.document is None:
        return
    yield "the suite", Path(config.document.file)
    for pattern in settings.cases if isinstance(settings.cases, list) else [settings.cases]:
        if isinstance(pattern, str):
            name = os.path.expanduser(pattern)
            for match in (name, *iglob(name, root_dir=root, recursive=True)):
                yield "a file of cases", root / match
    named = {key: config.document.data.get(key) for key in _MAY_NAME_FILES}
    named["agent"] = [named["agent"], settings.agent]  # --agent may have chosen another
    named["fixtures"] = [value for value in settings.fixtures.values() if isinstance(value, str)]
    for key, value in named.items():
        for text in _texts(value):
            code, marker, _ = text.rpartition(".py:")
            yield f"a file that `{key}` names", root / (f"{code}.py" if marker else text)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
