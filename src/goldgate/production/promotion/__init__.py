"""Turns a trace into a checked, pseudonymised case."""
