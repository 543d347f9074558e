"""What a store needs of the database behind it. SQL has `?` for each value."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

Statement = tuple[str, Iterable[Sequence[Any]]]  # SQL, and the rows to run it for


class Dialect(NamedTuple):
    """The few pieces of SQL that the databases do not share."""

    find: str  # the function that says where one text is in another, or gives 0
    like: str  # matches a pattern from `holding`, blind to the case of ASCII letters
    indexed: str  # the text `{}`, which may be of any length, as an index holds it
    case_id: str  # from the JSON in `body`
    has_tag: str  # whether the case in `body` has the tag, which is given as JSON

    def equals(self, column: str) -> str:
        return f"{self.indexed.format(column)} = {self.indexed.format('?')}"


class Database(ABC):
    """Connects on first use, and again after `close`."""

    name: str  # for messages, so it holds no password
    dialect: Dialect
    path: Path | None = None
    shared = False  # between machines

    @abstractmethod
    def exists(self) -> bool:
        """Whether there is a store here. Asking makes none, as any other use does."""

    @abstractmethod
    def query(self, sql: str, *values: Any) -> Iterator[Any]:
        """Rows that fit in memory."""

    @abstractmethod
    def stream(self, columns: str, source: str, key: str, *values: Any) -> Iterator[Any]:
        """Any number of rows of `source` (TABLE WHERE ...), by a unique and indexed key."""

    @abstractmethod
    def write(self, *statements: Statement) -> int:
        """Runs each statement for each of its rows, in one transaction. Counts the changes.

        The rows of an `ON CONFLICT DO UPDATE` must differ in their keys.
        """

    @abstractmethod
    def transaction(self, *, alone: bool = True) -> AbstractContextManager[None]:
        """All that is written inside, or none of it. Those that are `alone` take turns."""

    @abstractmethod
    def snapshot(self, tables: Sequence[str]) -> AbstractContextManager[None]:
        """Inside, these tables are read as they were at one moment. Writers need not wait."""

    @abstractmethod
    def expect_bulk(self, *, long: bool = False) -> None:
        """Much will be written, or deleted. With `long`, one statement may take minutes."""

    @abstractmethod
    def scrub(self, tables: Sequence[str]) -> None:
        """Leaves nothing of deleted rows in the files of these tables."""

    @abstractmethod
    def claim(self, name: str) -> AbstractContextManager[bool]:
        """Whether we alone hold the name. A process that dies lets go of it."""

    @abstractmethod
    def close(self) -> None: ...


def holding(text: str) -> str:
    """The pattern of all that has this text in it."""
    return "%" + re.sub(r"[\\%_]", r"\\\g<0>", text) + "%"


def chunks(rows: Iterator[Any]) -> Iterator[list[Any]]:
    while chunk := list(islice(rows, 500)):
        yield chunk


def places(count: int) -> str:
    return ", ".join("?" * count)
