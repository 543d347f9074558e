"""Finds graders, agents and formats by their entry points, ours like anyone else's."""

import os
import sys
from functools import cache
from importlib import import_module
from typing import Any

from goldgate.records.errors import BadInput, describe, suggest


@cache
def _own_entry_points() -> dict[tuple[str, str], str]:
    """Ours, read directly: importlib.metadata would add a fifth to the start-up time."""
    for folder in sys.path:
        for entry in os.listdir(folder) if os.path.isdir(folder) else ():
            path = os.path.join(folder, entry, "entry_points.txt")
            if entry.startswith("goldgate-") and os.path.isfile(path):
                return _read_entry_points(path)
    return {}


def _read_entry_points(path: str) -> dict[tuple[str, str], str]:
    found, group = {}, ""
    with open(path, encoding="utf-8") as lines:
        for line in map(str.strip, lines):
            name, equals, target = line.partition("=")
            if equals:
                found[group, name.strip()] = target.strip()
            elif line:
                group = line.strip("[]")
    return found


def installed(kind: str) -> dict[str, str]:
    """Every registered "grader", "agent" or "format", as name -> module:attribute."""
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=f"goldgate.{kind}s")}


def load_plugin(kind: str, name: str) -> Any:
    target = _own_entry_points().get((f"goldgate.{kind}s", name))
    if target is None:
        known = installed(kind)
        if name not in known:
            raise BadInput(f"unknown {kind} '{name}'", remedy=suggest(name, known, most=30))
        target = known[name]
    module, _, attributes = target.partition(":")
    try:
        found = import_module(module.strip())
        for attribute in filter(None, attributes.strip().split(".")):
            found = getattr(found, attribute)
    except Exception as error:
        raise BadInput(
            f"the {kind} '{name}' ({target}) does not load: {describe(error)}",
            remedy="Reinstall the package that provides it.",
        ) from error
    return found
