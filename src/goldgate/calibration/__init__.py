"""Holds graders against outside labels."""
