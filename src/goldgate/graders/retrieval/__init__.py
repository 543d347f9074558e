"""Graders of what an agent retrieved, and of how its answer rests on that."""
