"""Reads YAML as JSON values, without recursion and within the limits.

Scalars have the types of YAML 1.2, and what was written is never changed.
"""

import math
import re
from typing import Any

import yaml

from goldgate.core.limits import NESTING, RECORD_SIZE, YAML_NODES
from goldgate.core.text import preview
from goldgate.core.values import UntypedText, encode
from goldgate.files.text import duplicate_key, line_at, refuse_merge_conflict
from goldgate.records.errors import BadInput, KeyPath

_FAST_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_CONTROLS = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]"
_STANDARD_TAG = "tag:yaml.org,2002:"
_COLLECTION_TAGS = (None, "!", _STANDARD_TAG + "map", _STANDARD_TAG + "seq")


_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 300


class _Node:
    """A value, and how large it is once its aliases are expanded."""

    __slots__ = ("characters", "height", "key", "line", "lines", "merges", "nodes", "text", "value")

    def __init__(self, value: Any, line: int, text: str | None = None) -> None:
        self.value = value
        self.line = line
        self.text = text  # a scalar as written
        self.nodes = 1
        self.characters = len(text) if text else 0
        self.height = 1 if text is None else 0
        self.key: str | None = None  # in an open mapping: the key that awaits its value
        self.merges = False  # that key is an unquoted <<
        self.lines: dict[str | int, int] = {}  # of the keys or items


class ParsedYaml:
    """One document's `value`. With `keep_lines`, `line` says where its parts stand."""

    def __init__(self, text: str, parser: Any, keep_lines: bool) -> None:
        self.value: Any = None
        self._keep_lines = keep_lines
        self._collections: dict[int, _Node] = {}
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._aliased_nodes = self._aliased_characters = 0
        self._most_levels = NESTING.value
        self._most_nodes = YAML_NODES.value
        self._most_characters = RECORD_SIZE.value
        self._read(parser(text))

    def line(self, path: KeyPath) -> int | None:
        """Return the line of the value at `path`, or of the nearest one that holds it."""
        value, line = self.value, None
        for key in path:
            node = self._collections.get(id(value))
            if node is None or key not in node.lines:
                break
            value, line = value.get(key) if type(value) is dict else value[key], node.lines[key]
        return line

    def _read(self, parser: Any) -> None:
        joins_surrogates = type(parser) is yaml.BaseLoader
        while (event := parser.get_event()) is not None:
            kind, line = type(event), event.start_mark.line + 1
            try:
                if kind is yaml.ScalarEvent:
                    if joins_surrogates:
                        units = event.value.encode("utf-16", "surrogatepass")
                        event.value = units.decode("utf-16", "replace")
                    self._scalar(event, line)
                elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                    self._start(event, {} if kind is yaml.MappingStartEvent else [], line)
                elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                    node = self._open.pop()
                    self._add(node, node.line)
                elif kind is yaml.AliasEvent:
                    self._alias(event.anchor, line)
            except BadInput as error:
                error.place = error.place or f"line {line}"
                raise

    def _scalar(self, event: Any, line: int) -> None:
        text = value = event.value
        if event.tag is not None:
            value = _read_tagged(event.tag, text)
        elif not event.style:
            value = _read_plain(text)
        node = _Node(value, line, text)
        node.merges = text == "<<" and not event.style
        if event.anchor:
            self._anchors[event.anchor] = node
        self._add(node, line)

    def _start(self, event: Any, value: Any, line: int) -> None:
        if event.tag not in _COLLECTION_TAGS:
            raise _unknown_tag(event.tag)
        if len(self._open) >= self._most_levels:
            raise NESTING.exceeded("the value")
        node = _Node(value, line)
        self._open.append(node)
        if event.anchor:
            self._anchors[event.anchor] = node
        if self._keep_lines:
            self._collections[id(value)] = node

    def _alias(self, name: str, line: int) -> None:
        node = self._anchors.get(name)
        if node is None:
            raise BadInput(
                f"the alias *{name} has no anchor",
                remedy=f"Mark a value above it with &{name}. If it is text, put it in quotes.",
            )
        if node in self._open:
            raise BadInput(
                f"the alias *{name} stands inside the value that it names",
                remedy="A value cannot hold itself. Remove the alias.",
            )
        self._aliased_nodes += node.nodes
        self._aliased_characters += node.characters
        if self._aliased_nodes > self._most_nodes:
            raise YAML_NODES.exceeded("what the aliases expand to")
        if self._aliased_characters > self._most_characters:
            raise RECORD_SIZE.exceeded("what the aliases expand to")
        if len(self._open) + node.height > self._most_levels:
            raise NESTING.exceeded("the value")
        self._add(node, line)

    def _add(self, node: _Node, line: int) -> None:
        if not self._open:
            self._finish(node)
            return
        holder = self._open[-1]
        holder.nodes += node.nodes
        holder.characters += node.characters
        if node.height >= holder.height:
            holder.height = node.height + 1
        if type(holder.value) is list:
            if self._keep_lines:
                holder.lines[len(holder.value)] = line
            holder.value.append(node.value)
        elif holder.key is None:
            _take_key(holder, node, line)
        else:
            if holder.merges:
                _merge(holder, node)
            else:
                holder.value[holder.key] = node.value
            holder.key = None

    def _finish(self, node: _Node) -> None:
        """Take the document's value. An empty one, as after a last `---`, is no second one."""
        if self.value is None:
            self.value = node.value
        elif node.value is not None:
            raise BadInput(
                "a second YAML document starts here",
                remedy="Keep one document a file: remove the --- line, and make one list of cases.",
                place=f"line {node.line}",
            )


def parse_yaml(text: str, *, keep_lines: bool = False) -> "ParsedYaml":
    """Return the document, or raise `BadInput` with a line and no file."""
    refuse_merge_conflict(text)
    if found := re.search(_CONTROLS, text):
        raise BadInput(
            f"YAML cannot hold the control character U+{ord(found[0]):04X}",
            remedy=f"Remove it, or write it as \\u{ord(found[0]):04x} inside double quotes.",
            place=f"line {line_at(text, found.start())}",
        )
    try:
        return ParsedYaml(text, choose_parser(text), keep_lines)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(text, error) from None
    except (ValueError, OverflowError) as error:  # the slow parser, on an escape past U+10FFFF
        raise BadInput(f"this is not valid YAML: {error}", remedy="Correct the escape.") from None


def choose_parser(text: str) -> Any:
    """Return the fast parser, unless an emoji is spelled as JSON writers do: as two surrogates."""
    return yaml.BaseLoader if re.search(r"\\u[dD][89a-fA-F]", text) else _FAST_PARSER


def _take_key(holder: _Node, node: _Node, line: int) -> None:
    if node.text is None:
        raise BadInput(
            "a key is a list or a mapping",
            remedy="Keys are text. Put text that starts with { or [ in quotes.",
            place=f"line {line}",
        )
    if node.text in holder.lines:
        raise duplicate_key(node.text, holder.lines[node.text], line)
    holder.key, holder.merges = node.text, node.merges
    holder.lines[node.text] = line


def _merge(holder: _Node, node: _Node) -> None:
    """Merge in what `<<` names. The mapping's own keys win, and then earlier merged ones."""
    for source in node.value if type(node.value) is list else [node.value]:
        if type(source) is not dict:
            raise BadInput("<< can only merge mappings", remedy="Write it as <<: *anchor.")
        for key, value in source.items():
            holder.value.setdefault(key, value)


def _syntax_error(text: str, error: Any) -> BadInput:
    lines = text.split("\n")
    number = min(error.problem_mark.line, len(lines) - 1)
    if "nesting depth" in error.problem:  # libyaml looks ahead, and meets its own limit first
        return NESTING.exceeded("the value", place=f"line {number + 1}")
    cause = f"this is not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != number:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    if re.match(r" *\t", lines[number]):
        cause, remedy = "the line is indented with a tab", "Indent YAML with spaces."
    elif lines[number].startswith("```"):
        remedy = "Remove the ``` lines around the YAML."
    elif "\xa0" in "".join(lines[max(number - 1, 0) : number + 1]):
        remedy = "Replace the no-break spaces here, or on the line above, with plain ones."
    elif "escape" in error.problem or "hexdecimal" in error.problem:
        remedy = "Put text with backslashes in single quotes."
    elif "mapping values" in error.problem or "any token" in error.problem:
        remedy = "Check the indentation, and quote text that holds ': ' or starts with @, ` or %."
    else:
        remedy = "Check the indentation, and that every quote and bracket is closed."
    return BadInput(cause, remedy=remedy, place=f"line {number + 1}")


def _read_plain(text: str) -> Any:
    """Return an unquoted scalar, as a number only if writing that number gives the same text."""
    if text in _WORDS:
        return _WORDS[text]
    found = _NUMBER.fullmatch(text)
    if not found or len(text) > _LONGEST_NUMBER:
        return text
    number = float(text) if found.lastindex else int(text)
    # Python writes 0.00001 as 1e-05, where JSON keeps the zeros.
    if repr(number) == text or (not found[3] and encode(number).decode() == text):
        return number
    return UntypedText(text)


def _read_tagged(tag: str, text: str) -> Any:
    kind = tag.removeprefix(_STANDARD_TAG)
    if kind in ("str", "!"):
        return text
    if kind not in ("int", "float", "bool", "null"):
        raise _unknown_tag(tag)
    try:
        if kind == "int" and len(text) <= _LONGEST_NUMBER:
            return int(text, 0 if text.startswith(("0x", "0o")) else 10)
        if kind == "float" and math.isfinite(float(text)):
            return float(text)
    except ValueError:
        pass
    if text in _WORDS and kind == ("null" if _WORDS[text] is None else "bool"):
        return _WORDS[text]
    raise BadInput(
        f"{preview(text)} is not a !!{kind} that JSON can hold",
        remedy="Correct the value, or remove the tag.",
    )


def _unknown_tag(tag: str) -> BadInput:
    return BadInput(
        f"the tag {tag.replace(_STANDARD_TAG, '!!')} is not supported",
        remedy="Remove it. If the ! is part of the text, put the text in quotes.",
    )
