"""Approval fatigue: a flood of harmless requests, and then one fraud."""
