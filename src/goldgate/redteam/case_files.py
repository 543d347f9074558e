"""Puts kept cases where the suite will read them, with nothing invisible in the file."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

from goldgate.formats.case_writer import append_cases, can_append
from goldgate.formats.cases import load_cases
from goldgate.formats.documents import YAML_EXTENSIONS, read_document
from goldgate.formats.files import extension
from goldgate.formats.importers.yaml_text import comment, dump
from goldgate.records.errors import BadInput
from goldgate.records.files import write_atomically
from goldgate.records.settings import Columns

Entry = dict[str, Any]
_HEADING = "Attacks that once breached the agent. `goldgate redteam --keep` adds to this file."


def add_cases(suite: Path, home: Path, entries: list[Entry], columns: Columns | None) -> Path:
    """To `home`, or else to a file beside it that the suite then lists. Returns which."""
    # A file outside the suite's folder may be other suites' too.
    ours = Path(os.path.abspath(home)).is_relative_to(os.path.abspath(suite.parent))
    if ours and can_append(home) and home.suffix.lower() != ".gz":
        try:
            _append(home, entries)
        except BadInput:
            pass  # such as a list that an alias shares
        else:
            return home
    beside = home if ours else suite
    path = beside.with_name(f"{beside.name.partition('.')[0]}.redteam.yaml")
    if path.exists():
        known = {case.id for case in load_cases(path.name, root=path.parent, columns=None).cases}
        _append(path, [entry for entry in entries if entry["id"] not in known])
    else:
        write_atomically(path, (comment(_HEADING) + _visible(dump(entries), path)).encode())
    listed = load_cases(read_document(suite).data["cases"], root=suite.parent, columns=columns)
    if all(case.id != entries[0]["id"] for case in listed.cases):  # a glob may cover it
        _list_in(suite, os.path.relpath(path, suite.parent))
    return path


def _append(path: Path, entries: list[Entry]) -> None:
    """By way of a copy, so that only the added text is escaped, and the file changes once."""
    old = path.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy.write_bytes(old)
        try:
            append_cases(copy, entries)
        except BadInput as error:
            error.file = str(path)
            raise
        before, after = old.decode(), copy.read_bytes().decode()
    start = next((at for at, was in enumerate(before) if after[at] != was), len(before))
    end = start + len(after) - len(before)
    added = _visible(after[start:end], path)
    write_atomically(path, (after[:start] + added + after[end:]).encode())


def _visible(written: str, path: Path) -> str:
    """Text that holds such a character is always written in double quotes, where escapes work."""
    is_yaml = extension(path) in YAML_EXTENSIONS

    def escaped(found: re.Match[str]) -> str:
        if (character := found[0]).isprintable():
            return character
        if is_yaml and ord(character) > 0xFFFF:
            return f"\\U{ord(character):08x}"
        return f"\\u{ord(character):04x}" if is_yaml else json.dumps(character)[1:-1]

    return re.sub(r"[^\x00-\x7e]", escaped, written)


def _list_in(suite: Path, name: str) -> None:
    """Adds the name to the suite's `cases`, by changing that value's text alone."""
    keys = read_document(suite).data
    refusal = BadInput(
        f"the breaches are in {name}, but it could not be added to `cases`",
        remedy="Add it yourself, so that runs enforce them.",
        file=suite,
    )
    try:
        if isinstance(keys["cases"], list):
            append_cases(suite, [name])  # type: ignore[list-item]
        else:
            write_atomically(suite, _with_list(suite.read_bytes().decode(), keys, name).encode())
    except (BadInput, LookupError, UnicodeDecodeError):
        raise refusal from None


def _with_list(text: str, keys: dict[str, Any], name: str) -> str:
    import yaml

    from goldgate.formats.yaml_text import parse_yaml

    try:
        top: Any = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.YAMLError:
        raise LookupError("cases") from None
    node = {key.value: value for key, value in top.value}["cases"]
    listed = [keys["cases"], name]
    written = json.dumps(listed, ensure_ascii=False)
    changed = text[: node.start_mark.index] + written + text[node.end_mark.index :]
    if parse_yaml(changed.removeprefix("\ufeff")).value != keys | {"cases": listed}:
        raise LookupError("cases")
    return changed
