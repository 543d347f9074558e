"""Puts new cases where the suite will read them, with nothing invisible in the file."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import yaml

from goldgate.core.atomic_write import write_atomically
from goldgate.files.documents import YAML_EXTENSIONS, read_document
from goldgate.files.json_lines import LINES_EXTENSIONS
from goldgate.files.text import extension
from goldgate.files.yaml_text import parse_yaml
from goldgate.files.yaml_writer import comment, dump
from goldgate.records.errors import BadInput
from goldgate.records.settings import Columns
from goldgate.suite.cases.appending import Entry, append_cases, can_append
from goldgate.suite.cases.loading import CaseSet, NoCases, load_cases


def takes_cases(suite: Path, home: Path) -> bool:
    # A file outside the suite's folder may be other suites' too.
    return _is_ours(suite, home) and can_append(home) and home.suffix.lower() != ".gz"


def file_beside(suite: Path, home: Path, kind: str) -> Path:
    """Where cases of this kind go when `home` cannot take them."""
    beside = home if _is_ours(suite, home) else suite
    return beside.with_name(f"{beside.name.partition('.')[0]}.{kind}.yaml")


def _is_ours(suite: Path, home: Path) -> bool:
    return Path(os.path.abspath(home)).is_relative_to(os.path.abspath(suite.parent))


def add_cases(
    suite: Path,
    home: Path,
    entries: list[Entry],
    columns: Columns | None,
    *,
    kind: str,
    heading: str,
) -> Path:
    """To `home`, or else to a file beside it that the suite then lists. Returns which."""
    if takes_cases(suite, home):
        try:
            _append(home, entries)
        except BadInput:
            pass  # such as a list that an alias shares
        else:
            return home
    path = file_beside(suite, home, kind)
    add_to_file(path, entries, heading)
    have_listed(suite, path, entries[0]["id"], columns)
    return path


def add_to_file(path: Path, entries: list[Entry], heading: str) -> None:
    """Those that it does not hold yet. A new YAML file starts with the heading."""
    if path.exists() and path.read_bytes().strip():
        known = ids_in(path)
        _append(path, [entry for entry in entries if entry["id"] not in known])
        return
    if extension(path) in YAML_EXTENSIONS:
        text = comment(heading) + as_yaml(entries)
    elif extension(path) in LINES_EXTENSIONS:
        text = "".join(json.dumps(entry) + "\n" for entry in entries)
    else:
        text = json.dumps(entries, indent=2) + "\n"
    write_atomically(path, text.encode())


def as_yaml(entries: list[Entry]) -> str:
    return _visible(dump(entries), Path("cases.yaml"))


def cases_in(listed: Any, root: Path, columns: Columns | None) -> CaseSet:
    """As `load_cases`, but there may be none yet."""
    try:
        return load_cases(listed, root=root, columns=columns)
    except NoCases:
        if not listed or isinstance(listed, str):
            return CaseSet()
        raise


def ids_in(path: Path) -> set[str]:
    return {case.id for case in cases_in(path.name, path.parent, None).cases}


def have_listed(suite: Path, path: Path, case_id: str, columns: Columns | None) -> None:
    """Makes the suite read the file that holds this case, unless a name or a glob covers it."""
    listed = cases_in(read_document(suite).data.get("cases"), suite.parent, columns)
    if all(case.id != case_id for case in listed.cases):
        _list_in(suite, os.path.relpath(path, suite.parent))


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
        f"the new cases are in {name}, but it could not be added to `cases`",
        remedy="Add it yourself, so that runs enforce them.",
        file=suite,
    )
    try:
        if "cases" not in keys:
            write_atomically(suite, _with_key(suite.read_bytes().decode(), keys, name).encode())
        elif isinstance(keys["cases"], list):
            append_cases(suite, [name])  # type: ignore[list-item]
        else:
            write_atomically(suite, _with_list(suite.read_bytes().decode(), keys, name).encode())
    except (BadInput, LookupError, UnicodeDecodeError):
        raise refusal from None


def _with_key(text: str, keys: dict[str, Any], name: str) -> str:
    written = json.dumps(name, ensure_ascii=False)
    if text.lstrip().startswith("{"):
        changed = text.replace("{", f'{{"cases": {written}{", " * bool(keys)}', 1)
    else:
        end = "\r\n" if "\r\n" in text else "\n"
        changed = f"{text}{'' if text.endswith(end) else end}cases: {written}{end}"
    if parse_yaml(changed.removeprefix("\ufeff")).value != keys | {"cases": name}:
        raise LookupError("cases")
    return changed


def _with_list(text: str, keys: dict[str, Any], name: str) -> str:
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
