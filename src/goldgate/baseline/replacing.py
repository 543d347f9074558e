"""Checks, before a baseline is paid for, that its file can and may be written."""

import os
from pathlib import Path

from goldgate.core.secrets import redact
from goldgate.gate.baseline_file import parse_baseline, restore_ids
from goldgate.records.baseline import BASELINE_FILE
from goldgate.records.errors import BadInput
from goldgate.run.baseline import OWN_FILE, baseline_path, read_baseline_bytes
from goldgate.suite.config import SuiteConfig


def path_to_write(config: SuiteConfig) -> Path:
    path = Path(os.path.relpath(baseline_path(config)))
    _check_writable(path)
    _check_replaceable(path, config)
    return path


def _check_writable(path: Path) -> None:
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        remedy = "Check the folder's rights, or set gate.regression.baseline."
        raise BadInput("the baseline cannot be written there", remedy=remedy, file=path)


def _check_replaceable(path: Path, config: SuiteConfig) -> None:
    """Only this suite's own baseline is replaced, whole or damaged."""
    if not path.exists():
        return
    data, name = read_baseline_bytes(path), config.settings.name
    try:
        old = parse_baseline(data, file=str(path))
    except BadInput:
        if path.name == BASELINE_FILE or not data.strip() or b'"format"' in data[:200]:
            return
        remedy = "Delete it, or name another file with gate.regression.baseline."
        raise BadInput("this is not a baseline, so it is kept", remedy=remedy, file=path) from None
    cases = config.cases().cases
    known = restore_ids(old, lambda: cases).cases
    if old.suite not in (name, redact(name)):
        whose = f"'{old.suite}', not '{name}'"
    elif not any(case.id in known for case in cases):
        whose = "it has none of this suite's cases"
    else:
        return
    raise BadInput(
        f"this baseline is from another suite ({whose}), so it is kept",
        remedy=f"{OWN_FILE}. If that suite is gone or renamed, delete the file.",
        file=path,
    )
