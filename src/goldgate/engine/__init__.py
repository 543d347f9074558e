"""Which trial runs next, and keeping each one that finishes."""
