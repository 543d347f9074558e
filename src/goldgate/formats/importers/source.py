"""The file to import, parsed once however many importers look at it."""

from goldgate.files.data_file import DataFile


class Source(DataFile):
    """A JSON or YAML document, or the rows of a table or JSON Lines file as a list."""
