"""OpenTelemetry: exports become stored spans, and spans become traces."""
