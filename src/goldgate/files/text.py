"""Opens users' files as text: gzipped or not, in any Unicode encoding, within the limits."""

import codecs
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from goldgate.core.limits import FILE_SIZE, RECORD_SIZE
from goldgate.records.errors import BadInput, suggest

# UTF-32 first, since its little-endian mark starts with that of UTF-16.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_NOT_UTF8 = "[\udc80-\udcff]"  # how surrogateescape keeps a byte that it cannot decode
_BATCH_CHARACTERS = 2**16


def extension(path: Path) -> str:
    """In lower case, and looking past `.gz`."""
    return os.path.splitext(path.name.lower().removesuffix(".gz"))[1]


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def unreadable(path: Path, error: OSError) -> BadInput:
    if isinstance(error, FileNotFoundError):
        try:
            nearest = suggest(path.name, os.listdir(path.parent))
        except OSError:
            nearest = ""
        remedy = "Check the path. Paths in a suite file are relative to that file."
        remedy = nearest if nearest.startswith("Did you") else remedy
        return BadInput("there is no such file", remedy=remedy, file=path)
    if isinstance(error, IsADirectoryError):
        return BadInput("this is a folder", remedy="Name a file in it.", file=path)
    return BadInput(
        f"the file cannot be read: {error.strerror or error}",
        remedy="Check that it is whole, and that you may read it.",
        file=path,
    )


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    """The file's bytes, unpacked if they are gzipped. The stream can `peek`."""
    try:
        with ExitStack() as opened:
            stream: Any = opened.enter_context(open(path, "rb"))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                import gzip

                stream = opened.enter_context(gzip.open(stream))
            yield stream
    except OSError as error:
        raise unreadable(path, error) from None
    except (EOFError, zlib.error):
        remedy = "Copy or compress it again."
        raise BadInput("the gzip data is cut off or damaged", remedy=remedy, file=path) from None


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    """Every kind of line end reads as a newline."""
    with open_bytes(path) as stream:
        head = stream.peek(4)[:4]
        if head in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            remedy = "If it is a workbook, end its name in .xlsx or .xls. Otherwise unpack it."
            raise BadInput("this is a workbook or an archive, not text", remedy=remedy, file=path)
        encoding = _encoding(head)
        errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
        try:
            with io.TextIOWrapper(stream, encoding, errors) as text:
                yield text
        except UnicodeDecodeError:
            cause = f"the text is not valid {encoding.upper()}"
            raise BadInput(cause, remedy="Save it as UTF-8.", file=path) from None


def _encoding(head: bytes) -> str:
    for marks, name in _MARKS:
        if head.startswith(marks):
            return name
    if head[:2].count(0) == 1:
        return "utf-16-le" if head[0] else "utf-16-be"
    return "utf-8-sig"


def _is_larger(text: str, limit: int) -> bool:
    """In bytes, which are only counted when the characters leave a doubt."""
    size = len(text)
    return size > limit or (size * 4 > limit and len(text.encode(errors="replace")) > limit)


def require_utf8(text: str, path: Path, first_line: int = 1) -> None:
    if not text.isascii() and (found := re.search(_NOT_UTF8, text)):
        raise BadInput(
            f"byte 0x{ord(found[0]) - 0xDC00:02X} is not UTF-8",
            remedy="Save the file as UTF-8.",
            file=path,
            place=f"line {first_line - 1 + line_at(text, found.start())}",
        )


def or_windows_text(line: str) -> str:
    """The line, read as Windows-1252 if it is not UTF-8. Excel saves CSV that way."""
    if line.isascii() or not re.search(_NOT_UTF8, line):
        return line
    return line.encode(errors="surrogateescape").decode("cp1252", "replace")


def read_text(path: Path) -> str:
    limit = FILE_SIZE.value
    with _open_text(path) as stream:
        text = stream.read(limit + 1)
    if _is_larger(text, limit):
        raise FILE_SIZE.exceeded("the file", file=str(path))
    require_utf8(text, path)
    return text


def read_line_batches(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Whole lines without their ends, a few at a time, each batch with its first line's number."""
    limit, number = RECORD_SIZE.value, 1
    with _open_text(path) as stream:
        while text := stream.read(_BATCH_CHARACTERS):
            lines = (text + stream.readline(limit + 1)).removesuffix("\n").split("\n")
            if _is_larger(lines[-1], limit):
                place = f"line {number + len(lines) - 1}"
                raise RECORD_SIZE.exceeded("the line", file=str(path), place=place)
            yield number, lines
            number += len(lines)


def refuse_merge_conflict(text: str, first_line: int = 1) -> None:
    if "<<<<<<<" in text and (found := re.search(r"^<{7}( |$)", text, re.MULTILINE)):
        raise BadInput(
            "a merge conflict is not resolved",
            remedy="Keep one side, and remove the <<<<<<<, ======= and >>>>>>> lines.",
            place=f"line {first_line - 1 + line_at(text, found.start())}",
        )


def duplicate_key(key: str, first_line: int, line: int) -> BadInput:
    return BadInput(
        f"duplicate key '{key}', first on line {first_line}",
        remedy="Remove or rename one of them.",
        place=f"line {line}",
    )
