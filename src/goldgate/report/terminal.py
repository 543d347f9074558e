"""Draws a run's blocks for the terminal. Colour only repeats what the words say."""

from collections.abc import Iterator

import click

from goldgate.core.text import printable
from goldgate.records.causes import Cause
from goldgate.records.results import Check, Results
from goldgate.report import blocks
from goldgate.report.causes import describe_cause, describe_cost, list_details, name_cases
from goldgate.report.layout import (
    COLOURS,
    bold,
    dim,
    paragraph,
    safe,
    spaced,
    table,
    verdict_word,
    warning_lines,
)
from goldgate.report.summary import Finding

_MARKS = {"pass": "pass", "block": "BLOCK", "inconclusive": "UNSURE"}


def run_lines(results: Results) -> Iterator[str]:
    yield from spaced(*map(_draw, blocks.lay_out(results, blocks.TERMINAL)))


def _draw(block: blocks.Block) -> Iterator[str]:
    title = bold(safe(block.title, 60))
    if block.subtitle:
        title += f"  {dim(safe(block.subtitle))}"
    match block:
        case blocks.Heading():
            yield title
            yield from paragraph(block.text)
        case blocks.Banner():
            yield from paragraph(safe(block.why), f"{verdict_word(block.title, block.decision)}  ")
            for caveat in block.caveats:
                yield from paragraph(safe(caveat))
        case blocks.Paragraph():
            gap = " " if block.title.endswith(":") else "  "
            yield from paragraph(safe(block.text, 1000), title + gap)
        case blocks.Table():
            rows = [[_cell(cell) for cell in row] for row in block.rows]
            yield from table((block.title, *block.head[1:]), rows, block.align)
        case blocks.Findings():
            yield from (title, *_findings(block.items))
        case blocks.Checks():
            yield from (title, *_checks(block.items))
        case blocks.Causes():
            yield from (title, *cause_lines(block.items))
        case blocks.Warnings():
            yield from warning_lines(block.items)
    for note in filter(None, [block.more, *block.notes]):
        yield from map(dim, paragraph(safe(note, 1000), "  "))


def _cell(cell: blocks.Cell) -> str:
    if isinstance(cell, str):
        return cell
    return printable(cell.text) if cell.width is None else safe(cell.text, cell.width)


def _findings(findings: list[Finding]) -> Iterator[str]:
    width = max(len(label) for label, _ in findings)
    for label, lines in findings:
        for number, line in enumerate(lines):
            yield from paragraph(safe(line, 1200), dim(f"  {'' if number else label:<{width}}  "))


def _checks(checks: list[Check]) -> Iterator[str]:
    names = [safe(check.name, 60) for check in checks]
    name_width = min(32, max(map(len, names)))
    mark_width = max(len(_MARKS[check.status]) for check in checks)
    for name, check in zip(names, checks, strict=True):
        mark = click.style(_MARKS[check.status].ljust(mark_width), fg=COLOURS[check.status])
        yield from paragraph(safe(check.reason, 1000), f"  {mark}  {name:<{name_width}}  ")


def cause_lines(causes: list[Cause]) -> Iterator[str]:
    for number, cause in enumerate(causes, 1):
        yield from paragraph(safe(describe_cause(cause)), f"{number:>3}. ")
        details = [("costs", describe_cost(cause)), ("cases", name_cases(cause))]
        for label, text in (*details, *list_details(cause)):
            if text:
                yield from paragraph(safe(text, 400), dim(f"     {label:<8} "))
        yield dim("     rerun    ") + printable(cause.rerun)
