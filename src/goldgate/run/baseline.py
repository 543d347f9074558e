"""Finds the baseline that a run is held against."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from goldgate.core.limits import FILE_SIZE
from goldgate.core.secrets import redact
from goldgate.core.shapes import convert
from goldgate.core.values import to_json
from goldgate.files.documents import JSON_EXTENSIONS
from goldgate.files.git import GitRef, target_branch
from goldgate.files.text import decode, extension, open_bytes
from goldgate.records.baseline import BASELINE_FILE, Baseline
from goldgate.records.errors import BadInput
from goldgate.records.settings import GateSettings, RegressionSettings
from goldgate.suite.config import SuiteConfig

OWN_FILE = "Give each suite a file of its own with gate.regression.baseline"


def baseline_path(config: SuiteConfig) -> Path:
    return _path_for(config.settings.gate, config.root)


def find_baseline(
    config: SuiteConfig,
    *,
    given: Baseline | str | os.PathLike[str] | None,
    ref: str | None,
    required: bool,
) -> Baseline | None:
    """What is given, else the file at `ref`, at a pull request's target, or in the working copy.

    None only if nothing asks for a baseline and this suite has none.
    """
    if isinstance(given, Baseline):
        if ref is not None:
            raise BadInput("a baseline and a baseline_ref were both given", remedy="Drop one.")
        return given
    if not isinstance(given, str | os.PathLike | None):
        raise BadInput(
            f"a {type(given).__name__} is not a baseline",
            remedy="Give what suite.baseline() returned, or the path of its file.",
            path=("baseline",),
        )
    path = baseline_path(config) if given is None else Path(given).absolute()
    if ref is not None:
        at = GitRef(config.root, ref, is_target=False)
        return (None if given else _in_force(config, at)) or _at_ref(config, at, path, True)
    if given is not None or (target := target_branch()) is None:
        return _on_disk(config, path, required or given is not None)
    try:
        at = GitRef(config.root, target, is_target=True)
    except BadInput:
        if required or _on_disk(config, path, False):
            raise
        return None  # a project that keeps no baseline need not fetch its target branch
    return _in_force(config, at) or _at_ref(config, at, path, required)


def ref_in_force(config: SuiteConfig, ref: str | None) -> GitRef | None:
    """Where the calibration is read from, as the baseline is. None is the working copy."""
    name = target_branch() if ref is None else ref
    if name is None:
        return None
    return GitRef(config.root, name, is_target=ref is None, wanted="the calibration")


def read_baseline_bytes(path: Path) -> bytes:
    with open_bytes(path) as stream:
        data: bytes = stream.read(FILE_SIZE.value + 1)
    return data


def _path_for(gate: GateSettings | None, root: Path) -> Path:
    return root / (gate.regression.baseline if gate and gate.regression else BASELINE_FILE)


def _on_disk(config: SuiteConfig, path: Path, required: bool) -> Baseline | None:
    if os.path.exists(path):
        return _own(config, read_baseline_bytes(path), os.path.relpath(path), required)
    if not required:
        return None
    raise BadInput(
        "there is no baseline",
        remedy=f"Measure the current release, and commit the file: {config.command('baseline')}",
        file=os.path.relpath(path),
    )


def _at_ref(config: SuiteConfig, at: GitRef, path: Path, required: bool) -> Baseline | None:
    if (data := at.read(path)) is not None:
        return _own(config, data, at.label(path), required)
    if not required:
        return None
    raise BadInput(
        f"there is no baseline at '{at.name}'",
        remedy=f"Measure the release there, and commit the file: {config.command('baseline')}\n"
        "The change that brings the first baseline can run with --baseline-ref HEAD.",
        file=at.label(path),
    )


def _own(
    config: SuiteConfig, data: bytes, file: str, required: bool, name: str | None = None
) -> Baseline | None:
    """The baseline, if it is that of the suite, or of the suite when it had this `name`."""
    from goldgate.gate.baseline_file import parse_baseline, restore_ids

    baseline, name = parse_baseline(data, file=file), name or config.settings.name
    if baseline.suite in (name, redact(name)):
        return restore_ids(baseline, lambda: config.cases().cases)
    if not required:
        return None
    raise BadInput(
        f"this baseline is from another suite: '{baseline.suite}', not '{name}'",
        remedy=f"{OWN_FILE}, then make it: {config.command('baseline')}",
        file=file,
    )


def _in_force(config: SuiteConfig, at: GitRef) -> Baseline | None:
    """The baseline that the suite's file names at the ref.

    Name and path are taken from there, so that a change cannot slip away from its baseline by
    renaming the suite, naming another file, or deleting the file along with `regression`.
    """
    if config.document is None:
        return None
    suite_file = config.root / Path(config.document.file).name
    keys = _suite_keys(at, suite_file)
    if not isinstance(keys, dict):
        return None
    gate = GateSettings()
    with suppress(BadInput):  # a change must be able to mend a broken suite file
        gate = convert(keys.get("gate") or {}, GateSettings)
    path = _path_for(gate, config.root)
    if (data := at.read(path)) is None:
        return None
    baseline = _own(config, data, at.label(path), False, str(keys.get("name") or suite_file.stem))
    if baseline and gate.regression:
        _note_regression(baseline, gate.regression)
    return baseline


def _note_regression(baseline: Baseline, regression: RegressionSettings) -> None:
    """If it was turned on after the baseline was made, relaxing it must still show."""
    gate = baseline.gate or {}
    if gate.get("regression") is None:
        baseline.gate = gate | {"regression": to_json(regression)}


def _suite_keys(at: GitRef, suite_file: Path) -> Any:
    from goldgate.files.json_text import parse_json
    from goldgate.files.yaml_text import parse_yaml

    text = decode(at.read(suite_file) or b"", lenient=True).text.replace("\r\n", "\n")
    with suppress(BadInput):
        is_json = extension(suite_file) in JSON_EXTENSIONS
        return parse_json(text) if is_json else parse_yaml(text).value
    return None
