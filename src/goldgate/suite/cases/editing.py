"""Sets plain keys of one case in a team's own file. Nothing else in the file moves."""

import codecs
import json
from pathlib import Path
from typing import Any

import yaml

from goldgate.core.atomic_write import write_atomically
from goldgate.core.values import json_equal
from goldgate.files.documents import JSON_EXTENSIONS, YAML_EXTENSIONS, read_document
from goldgate.files.json_lines import LINES_EXTENSIONS
from goldgate.files.json_text import as_strict_json, parse_json
from goldgate.files.text import extension
from goldgate.files.yaml_text import parse_yaml
from goldgate.records.errors import BadInput

Keys = dict[str, str | bool | None]


def set_case_keys(path: Path, case: str, keys: Keys) -> None:
    kind, data = extension(path), path.read_bytes()
    changed = None
    if path.suffix.lower() == kind and kind in LINES_EXTENSIONS:
        changed = _in_lines(data.decode("utf-8-sig"), case, keys)
    elif path.suffix.lower() == kind and kind in JSON_EXTENSIONS + YAML_EXTENSIONS:
        changed = _in_document(path, data.decode("utf-8-sig"), case, keys)
    if changed is None:
        by_hand = ", ".join(f"{key}: {json.dumps(value)}" for key, value in keys.items())
        raise BadInput(
            f"case '{case}' cannot be edited here: it takes an `id` of its own, in a plain YAML, "
            "JSON or JSON Lines file",
            remedy=f"Set this on it yourself: {by_hand}",
            file=path,
        )
    bom = data.startswith(codecs.BOM_UTF8)
    write_atomically(path, changed.encode("utf-8-sig" if bom else "utf-8"))


def _in_lines(text: str, case: str, keys: Keys) -> str | None:
    lines = text.split("\n")
    for number, line in enumerate(lines):
        entry = parse_json(line) if '"id"' in line else None
        if isinstance(entry, dict) and str(entry.get("id")) == case:
            end = "\r" if line.endswith("\r") else ""
            lines[number] = json.dumps(entry | keys, ensure_ascii=False) + end
            return "\n".join(lines)
    return None


def _in_document(path: Path, text: str, case: str, keys: Keys) -> str | None:
    """The result is read back first, since the file is not ours to spoil."""
    is_json = extension(path) in JSON_EXTENSIONS
    before = read_document(path).data
    listed = before["cases"] if isinstance(before, dict) else before
    ids = [str(entry.get("id")) if isinstance(entry, dict) else None for entry in listed]
    if case not in ids:
        return None
    index = ids.index(case)
    wanted = [*listed[:index], listed[index] | keys, *listed[index + 1 :]]
    try:
        # JSON is YAML too, once its comments and tabs are blanks.
        root: Any = yaml.compose(as_strict_json(text).replace("\t", " ") if is_json else text)
        node = (_members(root)["cases"][1] if isinstance(before, dict) else root).value[index]
        changed = _edited(text, node, keys, is_json)
        after = parse_json(changed) if is_json else parse_yaml(changed).value
    except (yaml.YAMLError, BadInput, LookupError):
        return None
    whole = before | {"cases": wanted} if isinstance(before, dict) else wanted
    return changed if json_equal(whole, after) else None


def _members(node: Any) -> dict[str, tuple[Any, Any]]:
    return {key.value: (key, value) for key, value in node.value}


def _edited(text: str, node: Any, keys: Keys, is_json: bool) -> str:
    members = _members(node)
    id_key, id_value = members["id"]
    newline = "\r\n" if "\r\n" in text else "\n"
    edits, added = [], ""
    for key, value in keys.items():
        written = json.dumps(value, ensure_ascii=False)
        if key in members:
            old = members[key][1]
            gap = " " * (old.start_mark.index == old.end_mark.index)  # it was left empty
            edits.append((old.start_mark.index, old.end_mark.index, gap + written))
        elif node.flow_style:
            added += f", {json.dumps(key) if is_json else key}: {written}"
        else:
            added += f"{newline}{' ' * id_key.start_mark.column}{key}: {written}"
    at = id_value.end_mark.index
    if not node.flow_style:  # after any comment on the id's line
        at = (text + newline).index(newline, at)
    for start, end, replacement in sorted([*edits, (at, at, added)], reverse=True):
        text = text[:start] + replacement + text[end:]
    return text
