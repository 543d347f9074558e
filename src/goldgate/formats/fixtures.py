"""Puts the suite's named fixtures in place of their names."""

from pathlib import Path
from typing import Any

from goldgate.formats.documents import read_document
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, KeyPath, suggest
from goldgate.records.values import to_json


class Fixtures:
    def __init__(self, declared: dict[str, Any], root: Path) -> None:
        self._named = {
            name: read_document(root / value).data if isinstance(value, str) else to_json(value)
            for name, value in declared.items()
        }

    def resolve(self, case: Case) -> None:
        if case.fixtures is not None and (case.fixture is not None or not case.fixtures):
            raise BadInput(
                "a case has either one `fixture` or some `fixtures`",
                remedy="List them all under `fixtures`.",
                path=("fixtures",),
            )
        if isinstance(case.fixture, list):
            remedy = "For several starting states, write `fixtures`."
            raise BadInput("a fixture is a mapping or a name", remedy=remedy, path=("fixture",))
        case.fixture = self._value(case.fixture, ("fixture",))
        if isinstance(case.fixtures, list):
            case.fixtures = {str(name): name for name in case.fixtures}
        if case.fixtures:
            listed = case.fixtures.items()
            case.fixtures = {name: self._value(value, ("fixtures",)) for name, value in listed}

    def _value(self, value: Any, path: KeyPath) -> Any:
        if not isinstance(value, str):
            return value
        if value not in self._named:
            remedy = suggest(value, self._named) if self._named else "Declare it under `fixtures`."
            raise BadInput(f"the suite has no fixture '{value}'", remedy=remedy, path=path)
        return self._named[value]
