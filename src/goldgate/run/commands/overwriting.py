"""Keeps a command's output from replacing a file that goldgate did not write, or an input."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from goldgate.cli.own_files import may_replace
from goldgate.records.errors import BadInput
from goldgate.run.baseline import baseline_path
from goldgate.run.calibration import calibration_path
from goldgate.store.location import file_of
from goldgate.suite.config import SuiteConfig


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
            with suppress(OSError, ValueError):  # an input may not exist yet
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
    yield from (("a shard that is being merged", Path(shard)) for shard in shards)
    yield "the store", file_of(store, config.root)
    yield "the baseline", baseline_path(config)
    yield "the calibration", calibration_path(config)
    if config.document is None:
        return
    yield "the suite", Path(config.document.file)
    as_written = config.with_settings(agent=config.document.data.get("agent"))  # before any --agent
    for key, path in dict.fromkeys([*as_written.files(), *config.files()]):
        yield "a file of cases" if key == "cases" else f"a file that `{key}` names", path
