"""Reads .env files, for their secrets alone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from goldgate.core.secrets import remember_variables
from goldgate.files.text import decode

_ASSIGNMENT = (
    r"(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*"
    r"""(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*))"""
)


def remember_dotenv(folder: Path) -> None:
    """Remember the secrets in each .env file that a program in this folder may load."""
    for name, value in read_dotenv(folder):
        remember_variables({name: value})


def read_dotenv(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield the variables in each .env file that a program in this folder may load."""
    for file in (*folder.glob(".env*"), *(parent / ".env" for parent in folder.parents)):
        with suppress(OSError):
            if file.suffix not in (".example", ".sample", ".template") and file.is_file():
                text = re.sub(r"\r\n?", "\n", decode(file.read_bytes(), lenient=True).text)
                for name, double, single, bare in re.findall(_ASSIGNMENT, text):
                    double = re.sub(r'\\([\\"])', r"\1", double.replace("\\n", "\n"))
                    yield name, double or single or bare.partition(" #")[0]
