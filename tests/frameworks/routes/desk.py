"""The tools and the OpenTelemetry set-up that the Python agents share."""

import json
import sys


def get_order(order: str) -> str:
    """Looks an order up."""
    return f"{order} is late"


def refund(order: str, amount: int) -> str:
    """Pays money back."""
    return f"paid {amount}"


def export_spans(instrument, answer):
    """Answer as a command that knows nothing of goldgate, and exports where `OTEL_*` says."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    instrument(provider)
    print(answer(**json.load(sys.stdin)))
