"""Comparing runs case by case: `compare`, `sweep` and the page of two runs."""
