"""OpenTelemetry traces, as a collector, an SDK or Tempo exports them."""

from collections.abc import Iterator
from typing import Any

from goldgate.core.limits import RECORD_SIZE
from goldgate.core.text import format_names, pluralize
from goldgate.core.values import encode
from goldgate.files.json_lines import read_json_lines
from goldgate.files.text import open_bytes
from goldgate.formats.importers.base import Conversion, Options, Source
from goldgate.records.case import Case
from goldgate.records.errors import BadInput
from goldgate.records.trace import Trace
from goldgate.tracing import otlp
from goldgate.tracing.span_trace import build_trace

_CHOOSE_GRADERS = (
    "Traces do not say what is right. Give the cases an `expected` or `actions`, and put "
    "graders in the place of `unchecked`."
)


class Otlp:
    """Imports each trace as a case with its recorded answer."""

    description = "OpenTelemetry traces: OTLP as JSON, JSON Lines or protobuf, or a Tempo export"

    def detect(self, source: Source) -> bool:
        _, first = next(_read_exports(source), ("", None))
        return isinstance(first, bytes) or otlp.looks_like_otlp(first)

    def convert(self, source: Source, options: Options) -> Conversion:
        spans = _read_spans(source)
        traces = [trace for id, own in spans.items() if (trace := build_trace(id, own))]
        if not traces:
            raise BadInput(otlp.NOTHING_UNDERSTOOD, remedy=otlp.CONVENTIONS, file=source.path)
        traces.sort(key=lambda trace: trace.time or "")
        for trace in traces:
            trace.case = trace.id
        notes = [_CHOOSE_GRADERS, *_describe_gaps(traces)]
        if others := len(spans) - len(traces):
            notes.append(
                f"Left out, since {otlp.NOTHING_UNDERSTOOD}: {pluralize(others, 'trace')}."
            )
        return Conversion(
            cases=[Case(str(trace.id), trace.input, tags=trace.tags) for trace in traces],
            traces=traces,
            graders=[{"unchecked": "the recorded answers"}],
            notes=notes,
        )


def _read_exports(source: Source) -> Iterator[tuple[str, Any]]:
    """Yield each export with its place: protobuf as bytes, or else its JSON value."""
    with open_bytes(source.path) as stream:
        if otlp.looks_like_protobuf(stream.peek(512)[:512]):
            body = stream.read(RECORD_SIZE.value + 1)
            if len(body) > RECORD_SIZE.value:
                raise RECORD_SIZE.exceeded("the OTLP message", file=str(source.path))
            yield "", body
            return
    try:
        data = source.data
    except BadInput as error:  # a collector writes JSON Lines, whatever the file is called
        rows = read_json_lines(source.path)
        try:
            first = next(rows)
        except (BadInput, StopIteration):
            raise error from None
        yield first.place, first.data
        yield from ((row.place, row.data) for row in rows)
        return
    if isinstance(data, list):
        yield from ((f"export {number}", item) for number, item in enumerate(data, 1))
    else:
        yield "", data


def _read_spans(source: Source) -> dict[str, list[bytes]]:
    """Return the stored form of each trace's spans, which may be in several exports."""
    spans: dict[str, list[bytes]] = {}
    for place, export in _read_exports(source):
        try:
            if isinstance(export, bytes):
                rows, rejected = otlp.decode_spans(export, "application/x-protobuf")
            else:
                rows, rejected = otlp.decode_spans(encode(export), "application/json")
            if rejected:
                cause = f"{rejected:,} of its spans cannot be used"
                raise BadInput(cause, remedy=otlp.WHY_REJECTED)
        except BadInput as error:
            error.file, error.place = str(source.path), place
            raise
        for trace_id, _, stored in rows:
            spans.setdefault(trace_id, []).append(stored)
    return spans


def _describe_gaps(traces: list[Trace]) -> Iterator[str]:
    for field in ("input", "output", "actions"):
        if count := sum(getattr(trace, field) is None for trace in traces):
            yield f"The spans do not show the {field} of {pluralize(count, 'trace')}."
    if unknown := sorted({name for trace in traces for name in trace.unknown_types or ()}):
        yield (
            f"Not understood: {format_names(unknown)}. No check on such a trace's actions passes "
            "until the suite lists these under `harmless`."
        )
