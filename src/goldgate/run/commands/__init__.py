"""The commands that make or show a run: run, regrade, merge and report."""
