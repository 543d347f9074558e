"""Suggested causes for a run's failures."""
