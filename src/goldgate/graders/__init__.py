"""The checks that turn a case and a trace into a trial."""
