"""The commands that ask a model for advice."""
