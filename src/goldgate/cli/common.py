"""Options and output that commands share."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import click

from goldgate.records.secrets import redact
from goldgate.records.values import encode

EXIT_CODES = {"pass": 0, "block": 1, "inconclusive": 3}

suite_argument = click.argument("suite_file", metavar="[SUITE]", default="goldgate.yaml")
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)
store_option = click.option(
    "--store",
    metavar="PATH_OR_URL",
    envvar="GOLDGATE_STORE",
    show_envvar=True,
    help="A folder, a .db file or a postgresql:// URL. Default: .goldgate/ beside the suite.",
)
# Every command takes --store, so that a script can pass the same options to all of them.
unused_store_option = click.option(
    "--store", metavar="PATH_OR_URL", expose_value=False, help="Ignored: this command has no store."
)


def print_json(document: object) -> None:
    print_json_parts([redact(encode(document).decode())])


def print_json_parts(parts: Iterable[str]) -> None:
    """Prints encoded JSON in ASCII, which no terminal obeys and no locale garbles."""
    for part in parts:
        sys.stdout.write(ascii_json(part))
    sys.stdout.write("\n")
    sys.stdout.flush()


def ascii_json(text: str) -> str:
    if text.isascii():
        return text
    import json
    import re

    return re.sub(r"[^\x00-\x7f]+", lambda found: json.dumps(found[0])[1:-1], text)


def print_lines(lines: Iterable[str], *, err: bool = False) -> None:
    """Prints a report. Colours are dropped when stdout is no terminal, or NO_COLOR is set."""
    encoding = sys.stdout.encoding or "utf-8"
    text = redact("\n".join(lines)).encode(encoding, "backslashreplace").decode(encoding)
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


@contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """Sends whatever users' code prints, even from C or a child process, to stderr."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
