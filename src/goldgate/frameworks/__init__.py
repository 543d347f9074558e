"""Glue for agent frameworks."""
