"""Suites that ship with goldgate. Each folder runs as it is, once copied out."""
