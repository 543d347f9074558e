"""Tables and paragraphs for the terminal. Text is padded first and coloured after."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

import click

from goldgate.core.secrets import redact
from goldgate.core.text import printable, shorten

NARROWEST, USUAL, WIDEST = 60, 88, 100
COLOURS = {"pass": "green", "block": "red", "inconclusive": "yellow"}
OUTCOME_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "abstain": "abstained",
    "error": "crashed or timed out",
    "ungraded": "ungraded",
}


def page_width() -> int:
    try:
        columns = os.get_terminal_size(sys.stdout.fileno()).columns
    except (OSError, ValueError, AttributeError):
        return USUAL
    return max(NARROWEST, min(WIDEST, columns or USUAL))


def safe(text: str, width: int = 400) -> str:
    """Users' text. Secrets go now, since one that is wrapped over two lines would be missed."""
    return shorten(printable(redact(shorten(text, width))), width)


def bold(text: str) -> str:
    return click.style(text, bold=True)


def dim(text: str) -> str:
    return click.style(text, dim=True)


def verdict_word(word: str, decision: str) -> str:
    return click.style(word, fg=COLOURS.get(decision), bold=True)


def paragraph(text: str, lead: str = "") -> Iterator[str]:
    """Wraps the text after `lead`, which may be styled, and aligns later lines under it."""
    margin = len(click.unstyle(lead))
    room = max(30, page_width() - margin)
    if len(text) <= room:
        yield lead + text
        return
    import textwrap

    for number, line in enumerate(textwrap.wrap(text, room, break_on_hyphens=False)):
        yield (" " * margin if number else lead) + line


def warning_lines(warnings: Iterable[str]) -> Iterator[str]:
    for warning in warnings:
        yield from paragraph(safe(warning, 1000), click.style("Warning: ", fg="yellow"))


def spaced(*sections: Iterable[str]) -> Iterator[str]:
    """One blank line between the sections that have anything to say."""
    for number, lines in enumerate(filter(None, map(list, sections))):
        if number:
            yield ""
        yield from lines


def table(head: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> Iterator[str]:
    """The first heading is the title, and rows are indented under it. `align` is like "<>>"."""
    body = [[f"  {row[0]}", *row[1:]] for row in rows]
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]

    def padded(row: Sequence[str]) -> list[str]:
        return [f"{cell:{a}{w}}" for cell, a, w in zip(row, align, widths, strict=True)]

    title, *rest = padded(head)
    yield f"{bold(title)}   {dim('   '.join(rest).rstrip())}"
    for row in body:
        yield "   ".join(padded(row)).rstrip()


def outcome_counts(outcomes: Mapping[str, int]) -> str:
    """Passes and failures always; the rarer outcomes when there are any."""
    return ", ".join(
        f"{outcomes.get(outcome, 0):,} {words}"
        for outcome, words in OUTCOME_WORDS.items()
        if outcomes.get(outcome) or outcome in ("pass", "fail")
    )
