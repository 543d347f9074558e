"""Readers of users' files, and importers of other tools' data."""
