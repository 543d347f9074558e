"""A suite as it is written: its file, its cases, and the versions of what it tests."""
