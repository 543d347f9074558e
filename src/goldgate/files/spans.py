"""Finds where each value of a YAML or JSON text is written, so that one can be edited alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from goldgate.files.json_text import as_strict_json
from goldgate.files.yaml_text import choose_parser

_YAML_LINE_END = "\r\n|[\r\n\x85\u2028\u2029]"


@dataclass
class Extent:
    """A value's offsets in the text. A mapping's children are its keys and values in turn."""

    start: int
    end: int
    column: int  # for a block list, that of its dashes
    scalar: str | None = None
    is_flow: bool = False
    children: list["Extent"] = field(default_factory=list)
    opened: int = 0  # just past a flow collection's bracket

    def members(self) -> dict[str | None, tuple["Extent", "Extent"]]:
        """Return a mapping's key and value, by key."""
        pairs = zip(self.children[::2], self.children[1::2], strict=False)
        return {key.scalar: (key, value) for key, value in pairs}


def find_spans(text: str, *, is_json: bool) -> Extent:
    """Return the span of a valid document. Raises `LookupError` if it cannot be found."""
    if is_json:
        # JSON is YAML too, once comments, escapes and rare characters are blanks.
        text = re.sub(r"\\.|[^\r\n -~]", lambda found: " " * len(found[0]), as_strict_json(text))
    # From lines and columns, since builds of libyaml differ in what an index counts.
    line_starts = [0, *(found.end() for found in re.finditer(_YAML_LINE_END, text)), len(text)]

    def offset(mark: Any) -> int:
        return int(line_starts[mark.line] + mark.column)

    document = Extent(0, 0, 0)
    open_spans = [document]
    events: Iterator[Any] = yaml.parse(text, choose_parser(text))
    try:
        for event in events:
            first, last = event.start_mark, event.end_mark
            start, end = offset(first), offset(last)
            if isinstance(event, yaml.CollectionEndEvent):
                span = open_spans.pop()
                # A block's end is placed after the comments that follow it.
                span.end = end if span.is_flow else span.children[-1].end
            elif isinstance(event, yaml.NodeEvent):
                span = Extent(start, end, first.column, getattr(event, "value", None))
                open_spans[-1].children.append(span)
                if isinstance(event, yaml.CollectionStartEvent):
                    span.is_flow, span.opened = bool(event.flow_style), end
                    open_spans.append(span)
                if isinstance(event, yaml.SequenceStartEvent) and not span.is_flow:
                    # A list that is not indented under its key opens after its first dash.
                    dash = end if text[end] == "-" else end - 1
                    span.column = dash - line_starts[last.line]
    except yaml.YAMLError as error:
        raise LookupError(str(error)) from None
    return document.children[0]
