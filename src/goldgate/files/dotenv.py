"""Reads .env files, for their secrets alone."""

import re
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
    for file in (*folder.glob(".env*"), *(parent / ".env" for parent in folder.parents)):
        with suppress(OSError):
            if file.suffix not in (".example", ".sample", ".template") and file.is_file():
                text = re.sub(r"\r\n?", "\n", decode(file.read_bytes(), lenient=True).text)
                for name, double, single, bare in re.findall(_ASSIGNMENT, text):
                    double = re.sub(r'\\([\\"])', r"\1", double.replace("\\n", "\n"))
                    remember_variables({name: double or single or bare.partition(" #")[0]})
