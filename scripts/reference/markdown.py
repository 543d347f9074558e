"""The pieces that pages are made of."""

import re
import textwrap
from collections.abc import Iterable, Sequence


def prose(text: str) -> str:
    """One paragraph of plain text, in which only what stands in backticks is Markdown."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([*<$])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def paragraph(text: str) -> str:
    return textwrap.fill(
        " ".join(text.split()), 100, break_on_hyphens=False, break_long_words=False
    )


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    lines = [_row(row) for row in rows]
    return "\n".join([_row(heads), "|---" * len(heads) + "|", *lines]) if lines else ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def link(heading: str) -> str:
    """To a heading of the same page."""
    anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
    return f"[{heading}](#{anchor})"


def code(names: Iterable[str], separator: str = ", ") -> str:
    return separator.join(f"`{name}`" for name in names)
