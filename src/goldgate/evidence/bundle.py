"""A bundle for an auditor: what was tested, what was found, and checksums to hold it to."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from goldgate.core.secrets import redact
from goldgate.core.values import encode
from goldgate.evidence.audit import check_file, check_run
from goldgate.evidence.records import EVIDENCE_FORMAT, Manifest, Verification
from goldgate.evidence.summary import evidence_markdown
from goldgate.files.versioned import FileFormat, NewerFormat, read_versioned
from goldgate.records.errors import BadInput
from goldgate.records.findings import Findings
from goldgate.records.results import Selection
from goldgate.run.calibration import calibration_path
from goldgate.run.result import Run, json_parts
from goldgate.store.documents import Documents
from goldgate.store.runs import Store, StoredRun
from goldgate.suite.config import SuiteConfig
from goldgate.suite.versions import file_hash

_SUMS, _MANIFEST, _AUDIT = "SHA256SUMS", "manifest.json", "audit.jsonl"
_FORMAT = FileFormat("bundle", EVIDENCE_FORMAT, "Name a folder that `goldgate evidence` wrote.")


def write_evidence(
    config: SuiteConfig, store: Store, stored: StoredRun, out: Path
) -> tuple[Manifest, str]:
    """Returns the bundle's digest too. The folder appears whole or not at all."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise BadInput("this already exists", remedy="Name a new folder with --out.", file=out)
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.absolute().parent, prefix=".evidence-") as scratch:
        folder = Path(scratch) / "bundle"
        folder.mkdir()
        manifest = _fill(folder, config, store, stored)
        sums = "".join(f"{file_hash(file)}  {file.name}\n" for file in sorted(folder.iterdir()))
        (folder / _SUMS).write_text(sums)
        os.replace(folder, out)
    return manifest, file_hash(out / _SUMS)


def _fill(folder: Path, config: SuiteConfig, store: Store, stored: StoredRun) -> Manifest:
    run, record = Run(stored), stored.record
    results = run.results
    manifest = Manifest(
        run=run.id,
        suite=record.suite,
        started=record.started,
        decision=results.verdict.decision,
        gated=results.verdict.gated,
        versions=record.versions,
        gaps=list(_gaps_of_the_run(run)),
    )
    _write(folder / "results.json", json_parts(run))
    _write(folder / "suite.json", [_pretty(record.settings)])
    cases = ({"hash": digest, "case": case} for case, digest in stored.cases())
    _write(folder / "cases.jsonl", (encode(line).decode() + "\n" for line in cases))
    if baseline := stored.baseline():
        _write(folder / "baseline.json", [_pretty(baseline)])

    if "judge_tokens" in results.metrics and results.metrics.get("corrected_accuracy") is None:
        manifest.gaps.append("A model graded this run, and no calibration corrected its figure.")
    if calibration_path(config).is_file():
        shutil.copyfile(calibration_path(config), folder / "calibration.json")

    reports = Documents(store).read("redteam", record.suite, Findings)
    same_version = [found for found in reports if found.versions.agent == record.versions.agent]
    findings = next(iter(same_version or reports), None)
    if findings:
        _write(folder / "redteam.json", [_pretty(findings)])
        manifest.attacks, manifest.breaches = findings.attacks, findings.breaches
    if not same_version:
        other = "; the findings here are of another version" if reports else ""
        manifest.gaps.append(f"This version of the agent was not red-teamed{other}.")

    audit = check_run(stored, str(folder / _AUDIT))
    manifest.audit_head, manifest.audit_flaws = audit.head, audit.flaws
    if audit.intact is None:
        manifest.gaps.append("There is no audit log: no trial went through the tool gateway.")
    _write(folder / _MANIFEST, [_pretty(manifest)])
    _write(folder / "README.md", [redact(evidence_markdown(manifest, results))])
    return manifest


def _gaps_of_the_run(run: Run) -> Iterator[str]:
    results = run.results
    if not results.complete:
        yield "The run is unfinished."
    if not results.verdict.gated:
        yield f"The run was not gated: {'; '.join(results.verdict.not_a_release)}."
    if results.selection != Selection():
        yield "Only part of the suite ran."
    if results.versions.git_commit is None:
        yield "The run is tied to no git commit."
    elif results.versions.git_dirty:
        yield "Tracked files differed from the git commit."
    for used in results.tools.tools if results.tools else ():
        if lesser := [level for level in used.levels if level not in ("vendor", "live")]:
            levels = " and ".join(lesser)
            yield f"The tool {used.tool} ran at the level {levels}, short of a vendor's sandbox."


def verify_evidence(folder: Path, digest: str | None) -> Verification:
    if not ((folder / _SUMS).is_file() or (folder / _MANIFEST).is_file()):
        raise BadInput("this is not an evidence bundle", remedy=_FORMAT.remedy, file=folder)
    if not (folder / _SUMS).is_file():
        return Verification(False, None, [f"{_SUMS} is missing"])
    lines = (folder / _SUMS).read_text(errors="replace").splitlines()
    listed = {name: checksum for checksum, _, name in (line.partition("  ") for line in lines)}
    # Only files that are really in the folder are opened, whatever names the list holds.
    present = {file.name: file for file in folder.iterdir() if file.name != _SUMS}
    flaws = [f"{name} is missing" for name in sorted({*listed, _MANIFEST} - present.keys())]
    for name, file in sorted(present.items()):
        if name not in listed:
            flaws.append(f"{name} was added")
        elif not file.is_file() or file_hash(file) != listed[name]:
            flaws.append(f"{name} was changed")
    found = file_hash(folder / _SUMS)
    if digest is not None and digest.lower() != found:
        flaws.append("the bundle's digest is not the one given")
    flaws = flaws or list(_flaws_within(folder))
    return Verification(not flaws, found, flaws)


def _flaws_within(folder: Path) -> Iterator[str]:
    try:
        read = read_versioned((folder / _MANIFEST).read_bytes(), _FORMAT, Manifest, file=folder)
    except NewerFormat:
        raise
    except BadInput:
        yield f"{_MANIFEST} cannot be read"
        return
    yield from (f"the run's audit log was already broken: {flaw}" for flaw in read.audit_flaws)
    if read.audit_head and not (folder / _AUDIT).is_file():
        yield f"{_AUDIT} is missing"
    elif read.audit_head:
        audit = check_file(str(folder / _AUDIT))
        yield from audit.flaws
        if audit.intact and audit.head != read.audit_head:
            yield f"{_AUDIT} is another log than the manifest names"


def _pretty(value: Any) -> str:
    return redact(msgspec.json.format(encode(value)).decode()) + "\n"


def _write(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(parts)
