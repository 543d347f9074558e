"""Variations of a suite's cases that a model drafts, and a person accepts."""
