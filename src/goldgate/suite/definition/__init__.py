"""The definition of a suite's test, as opposed to its agent, and how that changes."""
