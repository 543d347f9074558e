"""A sweep, for the terminal: how each variant's run went, and then the comparison."""

from collections.abc import Iterator

import click

from goldgate.compare.output import comparison_lines
from goldgate.compare.sweep_records import Sweep
from goldgate.report.layout import outcome_counts, paragraph, safe, table


def sweep_lines(found: Sweep) -> Iterator[str]:
    rows = [
        (safe(each.name, 100), "BROKEN" if each.broken else outcome_counts(each.outcomes))
        for each in found.variants
    ]
    yield from table(("Variants", "trials"), rows, "<<")
    yield ""
    for each in found.variants:
        if each.broken:
            text = f"{safe(each.name, 100)} is not compared: {safe(each.broken, 800)}"
            yield from paragraph(text, click.style("BROKEN", fg="red", bold=True) + "  ")
            yield ""
    if found.comparisons:
        yield from comparison_lines(found.comparisons)
    else:
        yield "Fewer than two variants can be compared."
