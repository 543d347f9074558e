"""The code and the files that a suite's test refers to by name."""

import os
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from goldgate.graders.base import Grader
from goldgate.records.case import Case
from goldgate.records.expected import MATCHER_SIGN
from goldgate.records.settings import Settings
from goldgate.records.tools import ToolSettings
from goldgate.records.traits import Trait, keys_with
from goldgate.suite.definition.graders import listed
from goldgate.suite.definition.values import Part

_READ_APART = ("agent", "graders", "tools", "fixtures")
_SUITE_KEYS, _CASE_KEYS = (
    [key for key in keys_with(record, Trait.TEST | Trait.NAMES_FILES) if key not in _READ_APART]
    for record in (Settings, Case)
)


class Name(NamedTuple):
    kind: Part
    text: str  # file.py:function, package.module:function, or what may be a file's name


class Named:
    def __init__(self, settings: Settings) -> None:
        self.names: set[Name] = set()
        self.users: dict[str, str] = {}  # the first tool or grader that has each name
        self.reads_labels = False  # whether any grader does
        self._specs: set[str] = set()
        self._add_graders(settings.graders)
        self._add_tools(settings.tools)
        self._add("setting", [getattr(settings, key) for key in _SUITE_KEYS])

    def noting(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Takes in the cases' own names as they pass."""
        for case in cases:
            self.add_case(case)
            yield case

    def add_case(self, case: Case) -> None:
        self._add("expectation", case.reference)
        self._add_graders(case.graders)
        self._add_tools(case.tools or {})
        self._add("setting", [getattr(case, key) for key in _CASE_KEYS])
        self._add_matchers([action.args for action in case.actions or ()])

    def _add_graders(self, specs: Iterable[Any]) -> None:
        for spec in specs:
            if (key := repr(spec)) in self._specs:
                continue
            self._specs.add(key)
            kind, grader, _ = listed(spec)
            self._add_matchers(spec)
            if grader:
                self.reads_labels |= grader.reads_label
                self._add("grader", _file_options(grader), f"the grader {grader.name or kind}")

    def _add_matchers(self, value: Any) -> None:
        """`{$json_schema: shape.json}` among expected arguments is a grader too."""
        if isinstance(value, dict):
            self._add_graders(
                {key.removeprefix(MATCHER_SIGN): options}
                for key, options in value.items()
                if key.startswith(MATCHER_SIGN)
            )
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._add_matchers(item)

    def _add_tools(self, tools: dict[str, ToolSettings]) -> None:
        """A live tool is part of the product. Any other stands in for one, as a mock does."""
        for key, tool in tools.items():
            files = [tool.cassette, None if tool.live else tool.python]
            self._add("setting", files, f"the tool {key}")

    def _add(self, kind: Part, value: Any, user: str = "") -> None:
        if isinstance(value, FunctionType):  # by what it uses, since it may have no name
            file = os.path.realpath(value.__code__.co_filename)
            value = [f"{file}:{name}" for name in _globals_of(value.__code__, value.__globals__)]
        if isinstance(value, Struct):
            value = [getattr(value, key) for key in keys_with(type(value), Trait.NAMES_FILES)]
        if isinstance(value, str):
            self.names.add(Name(kind, str(value)))
            if user:
                self.users.setdefault(str(value), user)
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self._add(kind, item, user)


def _file_options(grader: Grader) -> list[Any]:
    options = asdict(grader)
    if grader.file_options is None:
        return list(options.values())
    # A mapping there is what the file would hold, written inline.
    return [options[key] for key in grader.file_options if not isinstance(options[key], dict)]


def _globals_of(code: CodeType, known: dict[str, Any]) -> Iterator[str]:
    yield from (name for name in code.co_names if name in known)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_of(inner, known)
