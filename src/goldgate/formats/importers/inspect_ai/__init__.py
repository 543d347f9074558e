"""Logs of Inspect AI."""

from goldgate.formats.importers.inspect_ai.importer import InspectAi

__all__ = ["InspectAi"]
