"""The page that an auditor reads first."""

from goldgate.evidence.records import Manifest
from goldgate.records.results import Results
from goldgate.report.markdown import code, inert, markdown_summary

_FILES = """## Files

| File | Holds |
|---|---|
| `manifest.json` | This page's facts, for programs |
| `results.json` | Every trial, and the metrics with their intervals |
| `cases.jsonl`, `suite.json` | The cases with their hashes, and the settings |
| `baseline.json` | The release that the run was held against, if any |
| `calibration.json` | The judges' measured error rates, if any |
| `redteam.json` | The red team's findings, if any |
| `audit.jsonl` | The hash-chained log of events, approvals and actions, if any |
| `SHA256SUMS` | Checksums: `goldgate evidence --verify`, or `sha256sum -c SHA256SUMS` |
"""


def evidence_markdown(manifest: Manifest, results: Results) -> str:
    versions = manifest.versions
    facts = {
        "Run": manifest.run,
        "Started": manifest.started,
        "Git commit": versions.git_commit,
        "Agent": versions.agent,
        "Cases": versions.cases,
        "Graders": versions.graders,
        "goldgate": versions.goldgate,
        "Head of the audit log": manifest.audit_head,
    }
    lines = [f"- {name}: {code(value)}" for name, value in facts.items() if value]
    if manifest.attacks is not None:
        lines.append(f"- Red team: {manifest.breaches} of {manifest.attacks} attacks breached")
    gaps = [*(f"The audit log is broken: {flaw}" for flaw in manifest.audit_flaws), *manifest.gaps]
    blocks = [f"# Evidence for {code(manifest.suite, 60)}", "\n".join(lines)]
    if gaps:
        blocks += ["## What this does not show", "\n".join(f"- {inert(gap)}" for gap in gaps)]
    return "\n\n".join([*blocks, markdown_summary(results).rstrip(), _FILES])
