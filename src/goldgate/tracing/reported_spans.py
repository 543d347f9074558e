"""Reads the spans that an agent or a recording reports, and adds them to its trace."""

from typing import Any, Literal

import msgspec

from goldgate.core.limits import NESTING, SPANS
from goldgate.core.shapes import Count, convert
from goldgate.core.text import preview, shorten
from goldgate.core.times import epoch
from goldgate.records.errors import BadInput
from goldgate.records.messages import parse_arguments
from goldgate.records.trace import Action, Span, SpanKind, Trace
from goldgate.tracing.dialects import read_messages
from goldgate.tracing.flatten import flatten
from goldgate.tracing.merge import merge_trace
from goldgate.tracing.reported import read_actions
from goldgate.tracing.span_tree import make_id, order_tree
from goldgate.tracing.usage import read_usage

_YEAR_9999 = 253_370_764_800
_KEYS_OF_KINDS = {
    ("agent", "model"): ("sent", "received"),
    ("tool",): ("args", "result", "action", "action_index", "call_id"),
    ("retrieval",): ("query", "documents"),
}


class _ReportedSpan(msgspec.Struct, forbid_unknown_fields=True):
    kind: SpanKind
    name: str
    id: str | None = None
    parent: str | None = None
    start: float | str | None = None
    end: float | str | None = None
    status: Literal["ok", "error"] | None = None
    error: str | None = None
    usage: Any = None
    sent: list[dict[str, Any]] | None = None
    received: list[dict[str, Any]] | None = None
    args: Any = None
    result: Any = None
    action: dict[str, Any] | None = None
    action_index: Count | None = None
    call_id: str | None = None
    query: str | None = None
    documents: list[Any] | None = None
    unknown_types: list[str] | None = None


def read_spans(reported: Any, earlier: list[Span]) -> list[Span]:
    """Return reported spans, which follow the `earlier` ones, or raise `BadInput`."""
    if isinstance(reported, list) and len(earlier) + len(reported) > SPANS.value:
        raise SPANS.exceeded("the list")
    entries = convert(reported, list[_ReportedSpan])
    taken = {span.id for span in earlier}
    spans = []
    for position, entry in enumerate(entries):
        try:
            spans.append(_read_span(entry, entry.id or make_id(f"#{len(taken) + 1}", taken)))
            if spans[-1].id in taken:
                remedy = "Give each span an id of its own."
                raise BadInput(f"two spans have the id {preview(entry.id)}", remedy=remedy)
        except BadInput as error:
            raise error.under(position) from None
        taken.add(spans[-1].id)
    return spans


def check_tree(spans: list[Span]) -> None:
    """Raise `BadInput` if a span's parent is not among them, or they are no tree."""
    placed = {span.id: span.parent for span in order_tree(spans)}
    depths: dict[str | None, int] = {None: 0}
    for id, parent in placed.items():
        depths[id] = depths[parent] + 1
    if max(depths.values()) > NESTING.value:
        raise NESTING.exceeded("the tree")
    for position, span in enumerate(spans):
        if placed[span.id] != span.parent:
            fault = "is inside this span" if span.parent in placed else "is no span's id"
            raise BadInput(
                f"{preview(span.parent)} {fault}",
                remedy="Name the span that holds this one, or leave `parent` out.",
                path=(position, "parent"),
            )


def add_reported_spans(trace: Trace, reported: Any) -> None:
    """Read a whole tree of reported spans into the trace, or raise `BadInput`."""
    try:
        spans = read_spans(reported, [])
        check_tree(spans)
    except BadInput as error:
        raise error.under("spans") from None
    add_spans(trace, spans)


def add_spans(trace: Trace, spans: list[Span]) -> None:
    """Add the spans to the trace. A call that its other reports show too counts once."""
    for span in spans:
        span.action = span.action or trace.action_of(span)
    merge_trace(trace, flatten(spans))


def _read_span(entry: _ReportedSpan, id: str) -> Span:
    for kinds, keys in _KEYS_OF_KINDS.items():
        for key in keys if entry.kind not in kinds else ():
            if getattr(entry, key) is not None:
                remedy = f"Leave it out, or make the span's kind {' or '.join(kinds)}."
                cause = f"a span of the kind {entry.kind} has no '{key}'"
                raise BadInput(cause, remedy=remedy, path=(key,))
    span = Span(id, entry.kind, entry.name, entry.parent or None)
    span.start, span.end = _read_time(entry.start, "start"), _read_time(entry.end, "end")
    if span.start is not None and span.end is not None and span.end < span.start:
        raise BadInput("it ends before it starts", remedy="Check `start` and `end`.")
    if entry.error or entry.status == "error":
        span.status, span.error = "error", shorten(entry.error or "", 2000) or None
    try:
        span.usage = None if entry.usage is None else read_usage(entry.usage)
    except BadInput as error:
        raise error.under("usage") from None
    span.sent = entry.sent and read_messages(entry.sent)
    span.received = entry.received and read_messages(entry.received)
    span.query, span.documents = entry.query, entry.documents
    span.call_id, span.unknown_types = entry.call_id, entry.unknown_types
    span.action_index = entry.action_index
    if entry.kind == "tool" and entry.action_index is None:
        span.action = _read_action(entry, span)
    return span


def _read_action(entry: _ReportedSpan, span: Span) -> Action:
    if entry.action is not None:
        try:
            [action] = read_actions([{"name": entry.name} | entry.action])
        except BadInput as error:
            error.path = ("action", *error.path[1:])
            raise
    else:
        args = None if entry.args is None else parse_arguments(entry.args)
        action = Action(entry.name, args, entry.result)
    if span.status == "error":
        action.error = action.error or span.error or "its span reports that it failed"
    if action.seconds is None and span.start is not None and span.end is not None:
        action.seconds = round(span.end - span.start, 6)
    return action


def _read_time(value: float | str | None, key: str) -> float | None:
    if value is None:
        return None
    try:
        if 0 <= (seconds := epoch(value) if isinstance(value, str) else value) < _YEAR_9999:
            return seconds
    except (ValueError, OverflowError):
        pass
    raise BadInput(
        f"{preview(value, 40)} is not a time",
        remedy="Write seconds since 1970, not milliseconds, or as in 2026-01-17T02:17:00Z.",
        path=(key,),
    )
