"""Statistics as pure functions on numbers: estimates, intervals and tests."""
