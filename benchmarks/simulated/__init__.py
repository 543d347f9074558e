"""Made-up agents for the regression gate's benchmark and tests."""
