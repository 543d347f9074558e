"""What a suite's test is, as opposed to its agent. `run` and `verify` both go by it."""
