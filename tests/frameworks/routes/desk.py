"""The tools and the OpenTelemetry set-up that the Python agents share."""

import json
import sys
from functools import cache


def get_order(order: str) -> str:
    """Looks an order up."""
    return f"{order} is late"


def refund(order: str, amount: int) -> str:
    """Pays money back."""
    return f"paid {amount}"


@cache
def start_exporting(instrument):
    """Export spans to where `OTEL_*` says."""
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    instrument(provider)


def export_spans(instrument, answer):
    """Answer as a command that knows nothing of goldgate."""
    start_exporting(instrument)
    print(answer(**json.load(sys.stdin)))
