"""Checks a claim of "done": runs the suite, and compares its test with a git ref."""
