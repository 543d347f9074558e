"""Takes in production's traces, reviews and decisions. What a call has counted is stored."""

import hashlib
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from goldgate.api.source import Source
from goldgate.formats.intake import Incident, read_record
from goldgate.llm.prices import priced
from goldgate.records.errors import BadInput
from goldgate.records.production import Decision, Review
from goldgate.records.secrets import redact
from goldgate.records.trace import Trace
from goldgate.records.values import encode
from goldgate.store.production import Production
from goldgate.store.reviews import Reviews
from goldgate.store.runs import Store

if TYPE_CHECKING:
    from goldgate.api.production.sampling import Sampler

BATCH = 5000  # records a transaction
_PROTOBUF = "application/x-protobuf"


class Taken(msgspec.Struct):
    added: int = 0  # new traces
    duplicates: int = 0  # records that were there already
    reviews: int = 0
    decisions: int = 0
    errors: list[tuple[str, str]] = []  # place and message
    rejected: int = 0  # OpenTelemetry spans that could not be used


def in_sample(id: str, share: float) -> bool:
    """The same traces are chosen however often, and in whatever order, they arrive."""
    return int.from_bytes(hashlib.sha256(id.encode()).digest()[:8]) < share * 2**64


class Intake:
    def __init__(self, source: Source, store: Store, *, sample: float | None = None) -> None:
        settings = source.settings
        self._source, self._store = source, store
        self._database = store.database
        self._production = Production(store, settings.name)
        self._reviews = Reviews(store, settings.name)
        self._share = (settings.monitor and settings.monitor.sample) if sample is None else sample
        self._to_grade: list[str] = []
        self._sampler: Sampler | None = None

    def take(self, entries: Iterable[tuple[str, Any]]) -> Taken:
        """Each is a place and a JSON value, OTLP protobuf as bytes, or the BadInput found there."""
        self._source.require_name(self._store)
        taken = Taken()
        batch: list[Trace | Review | Decision | Incident] = []
        for place, entry in entries:
            if isinstance(entry, BadInput):
                taken.errors.append((place, _message(entry)))
            elif _is_otlp(entry):
                self._take_otlp_entry(place, entry, taken)
            else:
                try:
                    batch.append(read_record(entry))
                except BadInput as error:
                    taken.errors.append((place, _message(error)))
            if len(batch) >= BATCH:
                self._keep(batch, taken)
                batch = []
        if batch:
            self._keep(batch, taken)
        return taken

    def _keep(self, batch: list[Trace | Review | Decision | Incident], taken: Taken) -> None:
        incidents = [record for record in batch if isinstance(record, Incident)]
        traces = [record for record in batch if isinstance(record, Trace)]
        traces += [incident.trace for incident in incidents]
        reviews = [record for record in batch if isinstance(record, Review)]
        reviews += [incident.review for incident in incidents if incident.review]
        decisions = [record for record in batch if isinstance(record, Decision)]
        self._database.expect_bulk()
        with self._database.transaction():
            reviewed = self._reviews.add(reviews)
            decided = self._production.add_decisions(decisions)
            added = self._production.add(traces)
            if added < len(traces):
                self._add_late_seconds(incidents)
        taken.added += added
        taken.reviews += reviewed
        taken.decisions += decided
        taken.duplicates += len(traces) + len(reviews) + len(decisions) - added - reviewed - decided
        self._choose(traces)

    def _add_late_seconds(self, incidents: list[Incident]) -> None:
        """An incident's time to answer comes with its review, which may be a second sending."""
        for trace, _ in incidents:
            kept = self._production.get(trace.id or "") if trace.seconds is not None else None
            if kept and kept.trace.seconds is None:
                kept.trace.seconds = trace.seconds
                self._production.replace([kept.trace])

    def take_otlp(self, body: bytes, content_type: str) -> Taken:
        self._source.require_name(self._store)
        taken = Taken()
        spans, taken.rejected = _decode_spans(body, content_type)
        self._keep_spans(spans, taken)
        return taken

    def _take_otlp_entry(self, place: str, entry: Any, taken: Taken) -> None:
        message = (
            (entry, _PROTOBUF) if type(entry) is bytes else (encode(entry), "application/json")
        )
        try:
            spans, rejected = _decode_spans(*message)
        except BadInput as error:
            taken.errors.append((place, _message(error)))
            return
        if rejected:
            taken.rejected += rejected
            taken.errors.append((place, f"{rejected:,} of its spans cannot be used"))
        self._keep_spans(spans, taken)

    def _keep_spans(self, spans: list[tuple[str, str, bytes]], taken: Taken) -> None:
        """A trace is made anew from all its spans, so they may come late, twice or in any order."""
        from goldgate.formats.otel.trace import trace_of

        production = self._production
        with self._database.transaction():
            production.add_spans(spans)
            ids = dict.fromkeys(id for id, _, _ in spans)
            price = partial(priced, overrides=self._source.settings.prices)
            joined = (trace_of(id, production.spans(id), price=price) for id in ids)
            traces = [trace for trace in joined if trace]
            added = production.replace(traces)
        taken.added += added
        taken.duplicates += len(traces) - added
        self._choose(traces)

    def _choose(self, traces: list[Trace]) -> None:
        if share := self._share:
            self._to_grade += [t.id for t in traces if t.id and in_sample(t.id, share)]

    def prepare_sample(self) -> "Sampler | None":
        """Builds the graders, if a sample is to be graded. Raises BadInput if there are none."""
        if self._share and self._sampler is None:
            from goldgate.api.production.sampling import Sampler

            self._sampler = Sampler(self._source, self._production)
        return self._sampler

    async def grade_sample(self) -> int:
        """Grades the sample of what was taken since the last call, and says how many."""
        ids, self._to_grade = self._to_grade, []
        sampler = self.prepare_sample() if ids else None
        return await sampler.grade(ids) if sampler else 0

    async def close(self) -> None:
        if self._sampler:
            await self._sampler.close()


def _is_otlp(entry: Any) -> bool:
    if type(entry) is dict and "id" not in entry and "trace" not in entry:
        if "incident_id" in entry:
            return False
        from goldgate.formats.otel.otlp import looks_like_otlp

        return looks_like_otlp(entry)
    return type(entry) is bytes


def _decode_spans(body: bytes, content_type: str) -> tuple[list[tuple[str, str, bytes]], int]:
    from goldgate.formats.otel.otlp import decode_spans

    return decode_spans(body, content_type)


def _message(error: BadInput) -> str:
    text = str(BadInput(error.cause, remedy=error.remedy, path=error.path))
    return redact(text.replace("\n", ". "))
