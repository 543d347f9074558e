"""Measures a release, so that later runs can be held against it."""
