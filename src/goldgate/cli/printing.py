"""Printing to stdout: JSON or lines, with secrets masked."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from goldgate.core.secrets import redact
from goldgate.core.values import encode


def print_json(document: object) -> None:
    print_json_parts([redact(encode(document).decode())])


def print_json_parts(parts: Iterable[str]) -> None:
    """Print encoded JSON in ASCII, which no terminal obeys and no locale garbles."""
    for part in parts:
        sys.stdout.write(ascii_json(part))
    sys.stdout.write("\n")
    sys.stdout.flush()


def ascii_json(text: str) -> str:
    """Return encoded JSON with all that is not ASCII escaped."""
    if text.isascii():
        return text
    import json
    import re

    return re.sub(r"[^\x00-\x7f]+", lambda found: json.dumps(found[0])[1:-1], text)


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    """Print a report. Colours are dropped when stdout is no terminal, or NO_COLOR is set."""
    encoding = sys.stdout.encoding or "utf-8"
    text = redact("\n".join(lines)).encode(encoding, "backslashreplace").decode(encoding)
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


@contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """Send whatever users' code prints, even from C or a child process, to stderr."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
