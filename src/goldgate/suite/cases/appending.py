"""Adds cases to a team's own file. Only text is inserted, so comments and layout stay."""

import codecs
import json
import re
import textwrap
from pathlib import Path
from typing import Any

from goldgate.core.atomic_write import write_atomically
from goldgate.core.values import UntypedText, encode, json_equal
from goldgate.files.documents import JSON_EXTENSIONS, YAML_EXTENSIONS, read_document
from goldgate.files.json_lines import LINES_EXTENSIONS
from goldgate.files.json_text import as_strict_json, parse_json, walk_tokens
from goldgate.files.text import extension, open_bytes
from goldgate.records.errors import BadInput

_NOT_IN_YAML = r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
Entry = dict[str, Any]


def can_append(path: Path) -> bool:
    return extension(path) in LINES_EXTENSIONS + JSON_EXTENSIONS + YAML_EXTENSIONS


def append_cases(path: Path, entries: list[Entry]) -> None:
    """To a file of cases, or to a suite file's list of them. It changes whole or not at all."""
    if not can_append(path):
        remedy = "Use a YAML, JSON or JSON Lines file."
        raise BadInput("cases cannot be added to this kind of file", remedy=remedy, file=path)
    if not entries:
        return
    with open_bytes(path) as stream:
        data: bytes = stream.read()
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput("the file is not UTF-8", remedy="Save it as UTF-8.", file=path) from None
    windows = text.count("\r\n") * 2 > text.count("\n")
    if extension(path) in LINES_EXTENSIONS:
        at, added = len(text), _on_new_line(text, "".join(f"{_json(e)}\n" for e in entries))
    else:
        at, added = _checked_insertion(path, text, entries)
    text = text[:at] + (added.replace("\n", "\r\n") if windows else added) + text[at:]
    data = text.encode("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")
    if path.suffix.lower() == ".gz":
        import gzip

        data = gzip.compress(data, mtime=0)
    write_atomically(path, data)


def _checked_insertion(path: Path, text: str, entries: list[Entry]) -> tuple[int, str]:
    """Where to put what. The result is read back first, since the file is not ours to spoil."""
    from goldgate.files.yaml_text import parse_yaml

    before = read_document(path).data
    keyed = isinstance(before, dict)
    listed = before.get("cases") if keyed else before
    if not isinstance(listed, list):
        remedy = "Name a file that is a list of cases, or has one under 'cases'."
        raise BadInput("there is no list of cases to add to", remedy=remedy, file=path)
    is_json = extension(path) in JSON_EXTENSIONS
    try:
        at, added = (_in_json if is_json else _in_yaml)(text, keyed, entries)
        changed = text[:at] + added + text[at:]
        after = parse_json(changed) if is_json else parse_yaml(changed).value
        if json_equal(before | {"cases": listed + entries} if keyed else listed + entries, after):
            return at, added
    except (BadInput, LookupError):
        pass
    raise BadInput(
        "cases cannot be added here without changing something else, so nothing was written",
        remedy="Write `cases` as a plain list that no alias shares, or name another file.",
        file=path,
    )


def _in_json(text: str, keyed: bool, entries: list[Entry]) -> tuple[int, str]:
    bare = as_strict_json(text)  # without comments, and with every position as it was
    where = ["cases"] if keyed else []
    start = next(
        token.start() for at, token, is_key in walk_tokens(bare) if at == where and not is_key
    )
    _, end = json.JSONDecoder().raw_decode(bare, start)
    first = len(bare) - len(bare[start + 1 :].lstrip())
    last = len(bare[: end - 1].rstrip())
    column = first - bare.rfind("\n", 0, first) - 1
    gap = "\n" + bare[first - column : first] if "\n" in bare[start:first] else " "
    return last, _after_comma(last > start + 1, gap, list(map(_json, entries)))


def _in_yaml(text: str, keyed: bool, entries: list[Entry]) -> tuple[int, str]:
    from goldgate.files.yaml_writer import dump

    opening, last, closing = _list_events(text, keyed)
    if opening.flow_style:
        gap = " "
        if closing.end_mark.line > opening.start_mark.line:
            gap = "\n" + " " * (opening.start_mark.column + 2)
        return last.end_mark.index, _after_comma(
            last is not opening, gap, list(map(_flow, entries))
        )
    at = last.end_mark.index
    if last.end_mark.column:  # the rest of its line may hold a comment
        at = text.find("\n", at) + 1 or len(text)
    # A list that is not indented under its key starts after its first dash.
    dash = opening.end_mark.column - (text[opening.end_mark.index] != "-")
    return at, _on_new_line(text[:at], textwrap.indent(dump(entries), " " * dash))


def _list_events(text: str, keyed: bool) -> tuple[Any, Any, Any]:
    """The list's start, the last thing written in it, and its end."""
    from ruamel.yaml import YAML, events
    from ruamel.yaml.error import YAMLError

    opening = last = None
    depth = children = 0
    found = not keyed
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            if isinstance(event, events.CollectionEndEvent):
                depth -= 1
                if opening and depth == keyed:
                    return opening, last, event
            elif isinstance(event, events.NodeEvent):
                if found and opening is None:
                    if not isinstance(event, events.SequenceStartEvent):
                        break
                    opening = event
                elif depth == 1 and not found:
                    found = children % 2 == 0 and getattr(event, "value", None) == "cases"
                    children += 1
                depth += isinstance(event, events.CollectionStartEvent)
            # A block's end is placed after the comments that follow it, and takes up no text.
            if event.end_mark.index > event.start_mark.index:
                last = event
    except YAMLError:
        pass
    raise LookupError("cases")


def _after_comma(comma: bool, gap: str, items: list[str]) -> str:
    return f",{gap}" * comma + f",{gap}".join(items)


def _on_new_line(before: str, lines: str) -> str:
    return lines if before.endswith("\n") or not before else "\n" + lines


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _flow(value: Any) -> str:
    """JSON, which YAML reads too, except that an unquoted 1.10 stays unquoted."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    unquoted = isinstance(value, UntypedText) and not isinstance(value.typed(), str)
    if unquoted:
        return str(value)
    # JSON lets some characters stand that YAML refuses, or takes for line breaks.
    return re.sub(_NOT_IN_YAML, lambda found: f"\\u{ord(found[0]):04x}", encode(value).decode())
