"""Measures a release, and finds the baseline that a run is held against."""
