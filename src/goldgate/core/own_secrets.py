"""The variables that are goldgate's alone, which no agent or tool may inherit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# The store is among them, since it holds every expected answer.
_names = {"GOLDGATE_STORE", "GOLDGATE_TOKEN", "GOLDGATE_PSEUDONYM_KEY"}
_values: set[str] = set()
_hidden: dict[str, str] = {}
_hiders: list[None] = []


def claim_variable(name: str) -> None:
    _names.add(name)


def claim_value(value: str) -> None:
    """Makes every variable with this value ours, whatever its name."""
    _values.add(value)


def is_own(name: str, value: str) -> bool:
    return name in _names or (bool(_values) and value.strip() in _values)


def read_variable(name: str) -> str:
    """Its value, even while it is hidden. Empty if it is not set."""
    return os.environ.get(name) or _hidden.get(name, "")


@contextmanager
def hide_own_variables() -> Iterator[None]:
    """Takes them out of this process, for agents and tools that run in it. Uses may overlap."""
    _hiders.append(None)
    _hidden.update({k: os.environ.pop(k) for k, v in list(os.environ.items()) if is_own(k, v)})
    try:
        yield
    finally:
        _hiders.pop()
        if not _hiders:
            os.environ.update(_hidden)
            _hidden.clear()
