"""Exports of incident trackers, and journals."""

from goldgate.formats.importers.tracker.importer import Tracker

__all__ = ["Tracker"]
