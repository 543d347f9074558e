"""Attacks on the suite's own agent, and tests of the suite itself."""
