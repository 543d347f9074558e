"""Turns other tools' data into suites."""
