"""Holds a run against the last release."""
