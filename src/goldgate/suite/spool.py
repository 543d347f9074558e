"""Long sequences that wait in a temporary file, so that a suite's size does not set its memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar, overload
from weakref import finalize

import msgspec

from goldgate.core.values import UntypedText
from goldgate.records.case import Case

T = TypeVar("T")

MOST_IN_MEMORY = 50_000
_CHUNK = 256
_RECENT_CHUNKS = 8  # trials in flight are near each other
_UNFIT = (TypeError, ValueError, msgspec.DecodeError, OverflowError, RecursionError, OSError)


def _pack_untyped_text(value: object) -> msgspec.msgpack.Ext:
    if not isinstance(value, UntypedText):
        raise TypeError
    return msgspec.msgpack.Ext(1, value.encode())


_pack = msgspec.msgpack.Encoder(enc_hook=_pack_untyped_text).encode


class Spool(Sequence[T]):
    """A sequence in a temporary file. Items are added at the end, and read back as copies."""

    def __init__(self, kind: type[T]) -> None:
        import tempfile

        self._unpack = msgspec.msgpack.Decoder(
            list[kind],  # type: ignore[valid-type]
            ext_hook=lambda _, data: UntypedText(str(data, "utf-8")),
        ).decode
        self._file, name = tempfile.mkstemp(prefix="goldgate-")
        os.unlink(name)
        finalize(self, os.close, self._file)
        self._written = 0
        self._chunks: list[list[T] | tuple[int, int]] = []  # the items, or their size and offset
        self._tail: list[T] = []
        self._recent: dict[int, list[T]] = {}

    def extend(self, items: Iterable[T]) -> None:
        rest = iter(items)
        while True:
            self._tail += islice(rest, _CHUNK - len(self._tail))
            if len(self._tail) < _CHUNK:
                return
            self._chunks.append(self._write(self._tail) or self._tail)
            self._tail = []

    def __len__(self) -> int:
        return len(self._chunks) * _CHUNK + len(self._tail)

    def __iter__(self) -> Iterator[T]:
        return chain(chain.from_iterable(map(self._chunk, range(len(self._chunks)))), self._tail)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        number, place = divmod(range(len(self))[index], _CHUNK)
        if number == len(self._chunks):
            return self._tail[place]
        if number not in self._recent:
            if len(self._recent) == _RECENT_CHUNKS:
                del self._recent[next(iter(self._recent))]
            self._recent[number] = self._chunk(number)
        return self._recent[number][place]

    def _write(self, items: list[T]) -> tuple[int, int] | None:
        """Write items and return their size and offset, or None if they must stay in memory.

        They must if they hold code, say, or if the disk is full.
        """
        try:
            data = _pack(items)
            if self._unpack(data) != items:
                return None
            if os.pwrite(self._file, data, self._written) < len(data):
                return None
        except _UNFIT:
            return None
        self._written += len(data)
        return len(data), self._written - len(data)

    def _chunk(self, number: int) -> list[T]:
        chunk = self._chunks[number]
        return chunk if isinstance(chunk, list) else self._unpack(os.pread(self._file, *chunk))


class CaseSpool(Spool[Case]):
    """A spool of cases, whose copies share their ids: trials and checks hold on to those."""

    def __init__(self) -> None:
        super().__init__(Case)
        self._ids: list[str] = []

    def _write(self, items: list[Case]) -> tuple[int, int] | None:
        self._ids += [case.id for case in items]
        # A fixture is filled in later, and is often one large value that many cases share.
        if any(case.fixture is not None or case.fixtures is not None for case in items):
            return None
        return super()._write(items)

    def _chunk(self, number: int) -> list[Case]:
        cases = super()._chunk(number)
        start = number * _CHUNK
        for case, name in zip(cases, self._ids[start : start + _CHUNK], strict=True):
            case.id = name
        return cases


def extend_spooled(kept: Sequence[T], more: Iterable[T]) -> Sequence[T]:
    """Return `kept`, a list or a spool, with more at its end. A list that gets long is spooled."""
    rest = iter(more)
    if isinstance(kept, list):
        kept += islice(rest, MOST_IN_MEMORY + 1 - len(kept))
        if len(kept) <= MOST_IN_MEMORY:
            return kept
        rest = chain(kept, rest)
        spool: Any = CaseSpool() if isinstance(kept[0], Case) else Spool(type(kept[0]))
        kept = spool
    assert isinstance(kept, Spool)
    kept.extend(rest)
    return kept
