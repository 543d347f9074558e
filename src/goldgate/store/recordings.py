"""The file of a baseline's model calls: compressed, with each message and tool in it once."""

import sys
from collections.abc import Iterable
from io import BytesIO
from typing import Any

import msgspec
from msgspec.structs import replace

from goldgate.core.limits import RECORDINGS_SIZE
from goldgate.core.shapes import Count
from goldgate.files.versioned import FileFormat
from goldgate.records.replay import RecordedTrial

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_FORMAT = FileFormat("file of recordings", 1, "Make it again: goldgate baseline")
_COMPRESSION: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 9,
    zstd.CompressionParameter.checksum_flag: 1,
}
_DAMAGE = (
    zstd.ZstdError,
    msgspec.DecodeError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    RecursionError,
)


class _Version(msgspec.Struct):
    format: Any = None


class _Request(msgspec.Struct, array_like=True):
    """A request, by the positions of its parts."""

    head: Count  # all but the body's lists, and texts
    lists: dict[str, list[Count]]
    texts: dict[str, Count]


class _File(msgspec.Struct):
    format: int
    parts: list[bytes]  # as JSON
    trials: list[RecordedTrial]


class _Head(msgspec.Struct):
    api: str | None
    server: str
    path: str
    query: list[Any]
    headers: dict[str, str]
    body: Any


def encode_recordings(trials: Iterable[RecordedTrial]) -> bytes:
    """Return the file's content. Raise `BadInput` if it would be too large to read."""
    positions: dict[bytes, int] = {}

    def place(part: Any) -> int:
        return positions.setdefault(msgspec.json.encode(part), len(positions))

    def pack(request: dict[str, Any]) -> _Request:
        if not isinstance(body := request["body"], dict):
            return _Request(place(request), {}, {})
        lists = {key: [*map(place, v)] for key, v in body.items() if isinstance(v, list)}
        texts = {key: place(v) for key, v in body.items() if isinstance(v, str)}
        rest = body | dict.fromkeys([*lists, *texts])
        return _Request(place(request | {"body": rest}), lists, texts)

    packed = [
        replace(trial, calls=[replace(call, request=pack(call.request)) for call in trial.calls])
        for trial in trials
    ]
    data = msgspec.msgpack.encode(_File(_FORMAT.version, list(positions), packed))
    if len(data) > RECORDINGS_SIZE.value:
        raise RECORDINGS_SIZE.exceeded("the size of the recordings")
    return zstd.compress(data, options=_COMPRESSION)


def decode_recordings(content: bytes) -> list[RecordedTrial]:
    """Return the trials in a file's content, or raise `BadInput`."""
    limit = RECORDINGS_SIZE.value
    try:
        data = bytearray()
        with zstd.ZstdFile(BytesIO(content)) as stream:
            while chunk := stream.read(2**22):
                data += chunk
                if len(data) > limit:
                    raise RECORDINGS_SIZE.exceeded("the size of the recordings")
        _FORMAT.check_version(msgspec.msgpack.decode(data, type=_Version).format)
        file = msgspec.msgpack.decode(data, type=_File)
        parts = list(map(msgspec.json.decode, file.parts))
        for trial in file.trials:
            for call in trial.calls:
                call.request = _unpack(msgspec.convert(call.request, _Request), parts)
    except _DAMAGE:
        raise _FORMAT.refusal("it is damaged") from None
    return file.trials


def _unpack(packed: _Request, parts: list[Any]) -> dict[str, Any]:
    request: dict[str, Any] = parts[packed.head]
    msgspec.convert(request, _Head)
    shared = {key: [parts[n] for n in places] for key, places in packed.lists.items()}
    shared |= {key: parts[n] for key, n in packed.texts.items()}
    return request | {"body": request["body"] | shared} if shared else request
