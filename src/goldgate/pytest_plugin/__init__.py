"""Shows suites as pytest tests."""
