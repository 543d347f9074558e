"""Takes in production's traces, reviews and decisions. What a call has counted is stored."""

import hashlib
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from goldgate.core.secrets import redact
from goldgate.core.text import preview
from goldgate.core.values import digest, encode
from goldgate.llm.prices import priced
from goldgate.production.intake_records import Incident, read_record
from goldgate.production.records import LateDecision
from goldgate.production.store.traces import ProductionStore
from goldgate.records.errors import BadInput
from goldgate.records.review import Review
from goldgate.records.trace import Trace
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig

if TYPE_CHECKING:
    from goldgate.production.sampling import Sampler

BATCH = 5000  # records a transaction
_PROTOBUF = "application/x-protobuf"
_SEND_AGAIN = "Give this one an id of its own, also in its reviews, and send it again."

Record = Trace | Review | LateDecision | Incident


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
    def __init__(self, config: SuiteConfig, store: Store, *, sample: float | None = None) -> None:
        settings = config.settings
        self._config = config
        self._database = store.database
        self._production = ProductionStore(store, settings.name)
        self._share = (settings.monitor and settings.monitor.sample) if sample is None else sample
        self._to_grade: list[str] = []
        self._sampler: Sampler | None = None

    def take(self, entries: Iterable[tuple[str, Any]]) -> Taken:
        """Each is a place and a JSON value, OTLP protobuf as bytes, or the BadInput found there."""
        taken = Taken()
        batch: list[tuple[str, Record]] = []
        for place, entry in entries:
            if isinstance(entry, BadInput):
                taken.errors.append((place, _message(entry)))
            elif _is_otlp(entry):
                self._take_otlp_entry(place, entry, taken)
            else:
                try:
                    batch.append((place, read_record(entry)))
                except BadInput as error:
                    taken.errors.append((place, _message(error)))
            if len(batch) >= BATCH:
                self._keep(batch, taken)
                batch = []
        if batch:
            self._keep(batch, taken)
        return taken

    def _keep(self, batch: list[tuple[str, Record]], taken: Taken) -> None:
        arrivals = [(place, one) for place, one in batch if isinstance(one, Trace | Incident)]
        traces = [one.trace if isinstance(one, Incident) else one for _, one in arrivals]
        reviews = [record for _, record in batch if isinstance(record, Review)]
        decisions = [record for _, record in batch if isinstance(record, LateDecision)]
        self._database.expect_bulk()
        with self._database.transaction():
            decided = self._production.add_decisions(decisions)
            reviewed = self._production.add_reviews(reviews)
            added = self._production.add(traces)
            conflicts = self._production.find_conflicts(traces) if added < len(traces) else set()
            # The review in a refused incident is not about the trace that has its id.
            accepted = (one for at, (_, one) in enumerate(arrivals) if at not in conflicts)
            incidents = [one for one in accepted if isinstance(one, Incident)]
            if own_reviews := [incident.review for incident in incidents if incident.review]:
                reviewed += self._production.add_reviews(own_reviews)
            if added < len(traces):
                self._add_late_seconds(incidents)
        for at in sorted(conflicts):
            taken.errors.append((arrivals[at][0], _conflict(traces[at].id, _SEND_AGAIN)))
        taken.added += added
        taken.reviews += reviewed
        taken.decisions += decided
        good = len(traces) - len(conflicts) + len(reviews) + len(own_reviews) + len(decisions)
        taken.duplicates += good - added - reviewed - decided
        self._choose(traces)

    def _add_late_seconds(self, incidents: list[Incident]) -> None:
        """An incident's time to answer comes with its review, which may be a second sending."""
        for trace, _ in incidents:
            kept = self._production.get(trace.id or "") if trace.seconds is not None else None
            if kept and kept.trace.seconds is None:
                kept.trace.seconds = trace.seconds
                self._production.replace([kept.trace])

    def take_otlp(self, body: bytes, content_type: str) -> Taken:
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
        self._keep_spans(spans, taken, place)

    def _keep_spans(
        self, spans: list[tuple[str, str, bytes]], taken: Taken, place: str | None = None
    ) -> None:
        """A trace is made anew from all its spans, so they may come late, twice or in any order.

        Spans with no `place` in a file came from an exporter, which never sends them again. If
        their id is another trace's, they are therefore kept under a new one.
        """
        from goldgate.tracing.trace import trace_of

        production = self._production
        by_trace: dict[str, list[tuple[str, bytes]]] = {}
        for id, span_id, body in spans:
            by_trace.setdefault(id, []).append((span_id, body))
        with self._database.transaction():
            for id, own in list(by_trace.items()):
                bodies = sorted(body for _, body in own)
                if not self._is_taken(id, bodies):
                    continue
                del by_trace[id]
                if place is None:
                    new_id = f"{id}-{digest(b''.join(bodies))[:8]}"
                    by_trace[new_id] = own
                    taken.errors.append((id, _conflict(id, f"This one is kept as {new_id}.")))
                else:
                    taken.errors.append((place, _conflict(id, _SEND_AGAIN)))
            production.add_spans([(id, *span) for id, own in by_trace.items() for span in own])
            price = partial(priced, overrides=self._config.settings.prices)
            joined = (trace_of(id, production.spans(id), price=price) for id in by_trace)
            traces = [trace for trace in joined if trace]
            added = production.replace(traces)
        taken.added += added
        taken.duplicates += len(traces) - added
        self._choose(traces)

    def _is_taken(self, id: str, spans: list[bytes]) -> bool:
        """Tells whether the id is that of another trace than the one that has these spans."""
        from goldgate.tracing.trace import is_another_trace, trace_of

        stored = self._production.spans(id)
        if is_another_trace(stored, spans):
            return True
        return bool(self._production.get(id) and not trace_of(id, stored))  # it came as JSON

    def _choose(self, traces: list[Trace]) -> None:
        if share := self._share:
            self._to_grade += [t.id for t in traces if t.id and in_sample(t.id, share)]

    def prepare_sample(self) -> "Sampler | None":
        """Builds the graders, if a sample is to be graded. Raises BadInput if there are none."""
        if self._share and self._sampler is None:
            from goldgate.production.sampling import Sampler

            self._sampler = Sampler(self._config, self._production)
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
        from goldgate.tracing.otlp import looks_like_otlp

        return looks_like_otlp(entry)
    return type(entry) is bytes


def _decode_spans(body: bytes, content_type: str) -> tuple[list[tuple[str, str, bytes]], int]:
    from goldgate.tracing.otlp import decode_spans

    return decode_spans(body, content_type)


def _conflict(id: str | None, step: str) -> str:
    return f"conflict: a different trace already has the id {preview(id, 80)}. {step}"


def _message(error: BadInput) -> str:
    text = str(BadInput(error.cause, remedy=error.remedy, path=error.path))
    return redact(text.replace("\n", ". "))
