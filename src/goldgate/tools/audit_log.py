"""A trial's audit log: entries that each hold a hash of all before them, closed by a seal."""

from hashlib import sha256
from typing import Any

import msgspec

from goldgate.core.secrets import redact
from goldgate.core.text import pluralize, preview, shorten
from goldgate.core.values import encode, encode_sorted
from goldgate.records.trace import AuditEntry

_decode = msgspec.json.Decoder(list[AuditEntry]).decode


class AuditLog:
    """Collects a trial's entries. Hashing waits for the seal, so that no tool call pays for it."""

    def __init__(self, earlier: list[AuditEntry]) -> None:
        # An earlier seal goes, or a log cut off just after it would look whole.
        self._earlier = earlier[:-1] if earlier and earlier[-1].kind == "seal" else earlier
        self._added: list[AuditEntry] = []

    def add(self, kind: str, data: Any, cause: int | None) -> int:
        """Append an entry, and return its position."""
        self._added.append(AuditEntry(kind, data, cause, ""))
        return len(self._earlier) + len(self._added) - 1

    def sealed(self) -> list[AuditEntry]:
        """Return a sealed copy with no secrets, which the store's redaction will not change."""
        seal = AuditEntry("seal", {"entries": len(self._earlier) + len(self._added)}, None, "")
        added = _decode(redact(encode([*self._added, seal]).decode()))
        return self._earlier + _chain(added, self._earlier[-1].hash if self._earlier else "")


def without_secrets(entries: list[AuditEntry]) -> list[AuditEntry]:
    """Return the log redacted again, for a process that knows more secrets than its writer."""
    text = encode(entries).decode()
    return entries if redact(text) == text else reseal(entries, entries)


def reseal(entries: list[AuditEntry], masked: list[AuditEntry]) -> list[AuditEntry]:
    """Return the masked copy of a log, redacted and hashed anew. A broken chain is not mended."""
    clean = _decode(redact(encode(masked).decode()))
    return clean if find_flaw(entries) else _chain(clean, "")


def find_flaw(entries: list[AuditEntry]) -> str | None:
    """Return what shows that the log is not as it was sealed, counting entries from 0."""
    previous = ""
    for position, entry in enumerate(entries):
        if entry.hash != _hash(previous, entry):
            return f"entry {position} ({shorten(entry.kind, 20)}) was edited, or follows a gap"
        if entry.cause is not None and not 0 <= entry.cause < position:
            return f"entry {position} ({shorten(entry.kind, 20)}) does not follow its cause"
        previous = entry.hash
    if not entries or entries[-1].kind != "seal":
        return (
            f"it is cut off after {pluralize(len(entries), 'entry', 'entries')}: there is no seal"
        )
    if entries[-1].data != {"entries": len(entries) - 1}:
        return f"its seal says {preview(entries[-1].data)}, but it has {len(entries) - 1:,}"
    return None


def _hash(previous: str, entry: AuditEntry) -> str:
    body = encode_sorted((entry.kind, entry.data, entry.cause))
    return sha256(previous.encode() + body).hexdigest()


def _chain(entries: list[AuditEntry], previous: str) -> list[AuditEntry]:
    for entry in entries:
        entry.hash = previous = _hash(previous, entry)
    return entries
