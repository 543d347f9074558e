"""What an importer is given, and what it gives back."""

from typing import Any, Protocol

import msgspec

from goldgate.files.data_file import DataFile
from goldgate.records.case import Case
from goldgate.records.trace import Trace


class Source(DataFile):
    """A JSON or YAML document, or the rows of a table or JSON Lines file as a list."""


class Options(msgspec.Struct, kw_only=True):
    """What the user said about the file. None of it changes how the file is parsed."""

    golden: Source | None = None  # a golden_tests list kept in another file
    columns: dict[str, str] = {}  # a table's column for "question", "answer" and so on
    scorer: str | None = None  # the one of a log's scorers that gives the verdict


class Leftover(msgspec.Struct):
    """Something in the source that the suite lacks."""

    what: str
    why: str
    where: list[str]


class Conversion(msgspec.Struct, kw_only=True):
    """A suite, not yet written. With `traces` it is a recording; without, it needs an agent."""

    cases: list[Case]
    graders: list[Any]
    traces: list[Trace] | None = None
    tools: dict[str, Any] = {}  # the suite's `tools`
    agent: str = "agent.py:answer"  # the one line that the user fills in
    comments: dict[str, str] = {}  # written above the suite's "agent", "graders", "tools", "gate"
    notes: list[str] = []  # what was assumed or not carried over
    set_aside: list[Case] = []  # cases that nothing can grade yet
    not_imported: list[Leftover] = []


class Importer(Protocol):
    """A class with no arguments, registered under the entry point group `goldgate.formats`."""

    description: str
    # Optional attributes: `options`, the fields of Options that it reads, and `fallback`, true
    # for a format so general that any other one that fits should win.

    def detect(self, source: Source) -> bool:
        """Whether the file is meant to be in this format, even if it has faults."""

    def convert(self, source: Source, options: Options) -> Conversion:
        """The suite, else `BadInput`."""
