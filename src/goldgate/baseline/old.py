"""Reads the baseline that a new one is to replace."""

import os
from contextlib import suppress
from pathlib import Path

from goldgate.core.secrets import redact
from goldgate.files.versioned import NewerFormat
from goldgate.gate.baseline_file import parse_baseline, restore_ids
from goldgate.records.baseline import BASELINE_FILE, Baseline
from goldgate.records.errors import BadInput
from goldgate.run.baseline import OWN_FILE, baseline_path, read_baseline_bytes
from goldgate.suite.config import SuiteConfig


def path_to_write(config: SuiteConfig) -> Path:
    """Return the baseline's path, after checking that it can be written."""
    path = Path(os.path.relpath(baseline_path(config)))
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        remedy = "Check the folder's rights, or set gate.regression.baseline."
        raise BadInput("the baseline cannot be written there", remedy=remedy, file=path)
    return path


def find_old_baseline(config: SuiteConfig) -> Baseline | None:
    """Return the baseline in the suite's file, if that is there, whole and the suite's own."""
    with suppress(BadInput):
        return read_old_baseline(config, baseline_path(config))
    return None


def read_old_baseline(config: SuiteConfig, path: Path) -> Baseline | None:
    """Return the baseline, or None if it is missing or damaged.

    Raise `BadInput` if the file is anything else, and so must not be replaced.
    """
    if not path.exists():
        return None
    data, name = read_baseline_bytes(path), config.settings.name
    try:
        old = parse_baseline(data, file=str(path))
    except NewerFormat:
        raise
    except BadInput:
        if path.name == BASELINE_FILE or not data.strip() or b'"format"' in data[:200]:
            return None
        remedy = "Delete it, or name another file with gate.regression.baseline."
        raise BadInput("this is not a baseline, so it is kept", remedy=remedy, file=path) from None
    cases = config.cases().cases
    old = restore_ids(old, lambda: cases)
    if old.suite not in (name, redact(name)):
        whose = f"'{old.suite}', not '{name}'"
    elif not any(case.id in old.cases for case in cases):
        whose = "it has none of this suite's cases"
    else:
        return old
    raise BadInput(
        f"this baseline is from another suite ({whose}), so it is kept",
        remedy=f"{OWN_FILE}. If that suite is gone or renamed, delete the file.",
        file=path,
    )
