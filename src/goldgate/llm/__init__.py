"""Asks models for judges, model agents and simulated users, and prices their replies."""
