"""Makes traces from what agents report, vendors' messages, recordings and OpenTelemetry spans."""
