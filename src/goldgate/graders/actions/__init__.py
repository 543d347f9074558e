"""Holds what the agent did against what it should have done."""
