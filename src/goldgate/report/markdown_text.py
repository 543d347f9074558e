"""Users' text as Markdown that shows it and does nothing else.

A backslash does not stop a code host from acting on @name, #12 or a bare address, but a code span
does. So every word that is more than letters or a number goes into one.
"""

import re
from itertools import groupby

from goldgate.report.layout import safe

_PLAIN_WORD = re.compile(
    r"""[("]?
    ( [^\W\d_]+ (?:['-][^\W\d_]+)*       # letters
    | [+-]? \d{1,6} (?:[.,]\d{1,6})* %?  # a number, too short to be taken for a commit
    ) [)"]? [,.;:]?""",
    re.VERBOSE,
)


def inert(text: str, width: int = 400) -> str:
    """For the middle of a line outside a table."""
    parts = []
    for plain, words in groupby(safe(text, width).split(), key=_is_plain):
        run = " ".join(words)
        if not plain:
            end = run[-1] if len(run) > 1 and run[-1] in ",.;:" else ""
            run = _span(run.removesuffix(end)) + end
        parts.append(run)
    return " ".join(parts)


def code(text: str, width: int = 400) -> str:
    return _span(safe(text, width) or " ")


def _is_plain(word: str) -> bool:
    return _PLAIN_WORD.fullmatch(word) is not None


def _span(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"
