"""Puts the suite's named fixtures in place of their names."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from goldgate.core.values import to_json, with_numbers
from goldgate.files.documents import read_document
from goldgate.records.case import Case
from goldgate.records.errors import BadInput, KeyPath, suggest


class Fixtures:
    def __init__(self, declared: dict[str, Any], root: Path, sandboxes: Collection[str]) -> None:
        self._sandboxes = sandboxes
        named = {
            name: read_document(root / value).data if isinstance(value, str) else to_json(value)
            for name, value in declared.items()
        }
        self._named: dict[str, Any] = with_numbers(named)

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
        for fixture in (case.fixtures or {"": case.fixture}).values() if self._sandboxes else ():
            self._refuse_misspelt(fixture if isinstance(fixture, dict) else {})

    def _refuse_misspelt(self, fixture: dict[str, Any]) -> None:
        """A sandbox that gets no fixture starts empty, where wrong logic easily looks right."""
        from difflib import get_close_matches

        unfed = [name for name in self._sandboxes if name not in fixture]
        for key in fixture.keys() - self._sandboxes:
            if near := get_close_matches(key.lower(), unfed, n=1, cutoff=0.85):
                remedy = f"Did you mean '{near[0]}'? If not, add '{near[0]}' to the fixture too."
                raise BadInput(f"there is no sandbox '{key}'", remedy=remedy, path=("fixture",))

    def _value(self, value: Any, path: KeyPath) -> Any:
        if not isinstance(value, str):
            return value
        if value not in self._named:
            remedy = suggest(value, self._named) if self._named else "Declare it under `fixtures`."
            raise BadInput(f"the suite has no fixture '{value}'", remedy=remedy, path=path)
        return self._named[value]
