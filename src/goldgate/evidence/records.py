"""What an evidence bundle says of itself."""

import msgspec

from goldgate.records.results import RunDecision, Versions

EVIDENCE_FORMAT = 1


class Manifest(msgspec.Struct, kw_only=True):
    format: int = EVIDENCE_FORMAT
    run: str
    suite: str
    started: str
    decision: RunDecision
    gated: bool = True  # whether the decision is about a release
    versions: Versions
    attacks: int | None = None
    breaches: int | None = None
    audit_head: str | None = None
    audit_flaws: list[str] = []
    gaps: list[str] = []  # what the bundle does not show


class Verification(msgspec.Struct):
    intact: bool
    digest: str | None
    flaws: list[str]
