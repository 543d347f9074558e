"""What SQLite and PostgreSQL sandboxes share: the fixture's shape, and the state's."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol

from goldgate.core.shapes import Section, convert
from goldgate.core.values import encode, to_json
from goldgate.records.errors import BadInput, KeyPath, suggest
from goldgate.tools.sandboxes.base import Space

Row = dict[str, Any]


class _SqlFixture(Section):
    statements: str | list[str] = []
    rows: dict[str, list[Row]] = {}


class TableSchema(NamedTuple):
    """A table as the database's catalogue has it. Only names found there go into a statement."""

    schema: str
    name: str
    columns: list[str]
    key: list[str]


class TrialDatabase(Space):
    """One trial's database: loads a fixture, and reads every table back as the state."""

    refusals: tuple[type[Exception], ...]  # the errors that blame a statement or a row

    def connect(self) -> AbstractContextManager[Any]:
        """Return a connection that commits when its block ends."""
        raise NotImplementedError

    def execute(self, connection: Any, script: str) -> None:
        raise NotImplementedError

    def tables(self, connection: Any) -> dict[str, TableSchema]:
        raise NotImplementedError

    def insert(self, connection: Any, table: TableSchema, row: Row) -> None:
        raise NotImplementedError

    def after_insert(self, connection: Any, table: TableSchema) -> None:
        """Finish a table that a fixture's rows have gone into."""

    def rows(self, connection: Any, table: TableSchema) -> list[Row]:
        """Return the table's rows, in the order of its key if it has one."""
        raise NotImplementedError

    def load(self, fixture: Any) -> None:
        bare = isinstance(fixture, str | list)
        parts = convert({"statements": fixture} if bare else fixture, _SqlFixture)
        under: KeyPath = () if bare else ("statements",)
        # The outer guard is for constraints that are deferred until the commit.
        with self._locate_errors(()), self.connect() as connection:
            if isinstance(parts.statements, str):
                with self._locate_errors(under):
                    self.execute(connection, str(parts.statements))
            else:
                for index, statement in enumerate(parts.statements):
                    with self._locate_errors((*under, index)):
                        self.execute(connection, str(statement))
            tables = self.tables(connection) if parts.rows else {}
            for name, rows in parts.rows.items():
                if name not in tables:
                    remedy = suggest(name, tables) if tables else "Create it in `statements`."
                    raise BadInput("there is no such table", remedy=remedy, path=("rows", name))
                self._fill(connection, tables[name], rows, ("rows", name))

    def _fill(self, connection: Any, table: TableSchema, rows: list[Row], path: KeyPath) -> None:
        for index, row in enumerate(rows):
            for column in row:
                if column not in table.columns:
                    raise BadInput(
                        "there is no such column",
                        remedy=suggest(column, table.columns),
                        path=(*path, index, column),
                    )
            with self._locate_errors((*path, index)):
                self.insert(connection, table, to_json(row))
        self.after_insert(connection, table)

    def state(self) -> Any:
        state = {}
        with self.connect() as connection:
            for name, table in sorted(self.tables(connection).items()):
                rows = to_json(self.rows(connection, table))
                state[name] = rows if table.key else sorted(rows, key=encode)
        return state

    def check(self) -> None:
        with self.connect() as connection:
            self.tables(connection)

    @contextmanager
    def _locate_errors(self, path: KeyPath) -> Iterator[None]:
        try:
            yield
        except self.refusals as error:
            raise BadInput(" ".join(str(error).split()), path=path) from None


class SqlEngine(Protocol):
    def start(self) -> None: ...
    def create(self) -> TrialDatabase: ...
    def close(self) -> None: ...
