"""Reads a recording: one trace on each line."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from goldgate.core.shapes import convert
from goldgate.core.text import preview
from goldgate.files.json_lines import read_json_lines
from goldgate.files.spellings import find_intended_key, read_flag, read_label, split_tags
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.tracing.reported import are_text_spans, normalize_trace, read_actions, read_usage

_KEYS = frozenset(Trace.__struct_fields__)

_READERS: dict[str, Any] = {
    "case": lambda value: str(value) if type(value) is int else value,
    "id": lambda value: str(value) if type(value) is int else value,
    "tags": split_tags,
    "label": read_label,
    "escalated": read_flag,
    "actions": read_actions,
    "usage": read_usage,
}


def read_traces(path: Path) -> Iterator[tuple[str, Trace]]:
    """Yield each trace with its place. Every one names its case, and there is at least one."""
    row = None
    for row in read_json_lines(path):
        try:
            trace = make_trace(row.data)
            if not trace.case:
                remedy = "Add 'case', with the id of its case."
                raise BadInput("the trace names no case", remedy=remedy)
        except BadInput as error:
            error.file, error.place = str(path), row.place
            raise
        yield row.place, trace
    if row is None:
        remedy = 'Write one on each line, such as {"case": "a", "output": "yes"}.'
        raise BadInput("the file holds no traces", remedy=remedy, file=path)


def make_trace(entry: Any) -> Trace:
    """Return the trace in one line's JSON. Unknown keys go to `metadata`, unless they are typos."""
    if not isinstance(entry, dict):
        raise BadInput(
            f"expected a trace, found {preview(entry, 60)}",
            remedy="Write one JSON object on each line. For other data, try `goldgate import`.",
        )
    fields, unknown = {}, {}
    for key, value in entry.items():
        if key not in _KEYS:
            if (meant := _guess_key(key)) and meant not in entry:
                remedy = f"Did you mean '{meant}'? If not, move it under 'metadata'."
                raise BadInput(f"unknown key '{key}'", remedy=remedy, path=(key,))
            unknown[key] = value
        elif key == "spans" and are_text_spans(value):
            unknown[key] = value
        elif value is not None:
            try:
                fields[key] = _READERS[key](value) if key in _READERS else value
            except BadInput as error:
                raise error.under(key) from None
    if unknown:
        own = fields.get("metadata", {})
        fields["metadata"] = unknown | (own if isinstance(own, dict) else {"metadata": own})
    spans = fields.pop("spans", None)
    trace = convert(fields, Trace)
    if spans is not None:
        from goldgate.tracing.reported_spans import add_reported_spans

        for action, written in zip(trace.actions or (), entry.get("actions") or (), strict=True):
            if written.get("args", {}) is None:  # its span did not hold them
                action.args = None
        stated = trace.usage
        add_reported_spans(trace, spans)
        trace.usage = stated or trace.usage  # an exported trial may say that it is unknown
    return normalize_trace(trace)


@lru_cache(maxsize=1024)
def _guess_key(key: str) -> str | None:
    # One letter from `consent` and `spans`, but words of their own that logs often use.
    return None if key in ("content", "span", "scans") else find_intended_key(key, _KEYS)
