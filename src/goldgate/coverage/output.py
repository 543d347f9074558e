"""A suite's mix of cases against its target, for the terminal."""

from collections.abc import Iterator

from goldgate.core.text import format_names, pluralize
from goldgate.coverage.mix import Coverage
from goldgate.metrics.catalog import percent
from goldgate.report.layout import dim, paragraph, safe, spaced, table

MOST_TAGS = 12


def coverage_lines(coverage: Coverage) -> Iterator[str]:
    heading = f"{pluralize(coverage.cases, 'case')}, {coverage.golden:,} golden"
    yield from spaced([heading], _mix(coverage), _advice(coverage))


def _mix(coverage: Coverage) -> Iterator[str]:
    shown = MOST_TAGS + sum(row.target is not None for row in coverage.tags.values())
    rows = [
        (
            safe(tag, 40),
            f"{row.cases:,}",
            *("" if share is None else percent(share) for share in (row.share, row.target)),
            f"{row.add:,}" if row.add else "",
        )
        for tag, row in list(coverage.tags.items())[:shown]
    ]
    yield from table(("Tags", "cases", "share", "target", "to add"), rows, "<>>>>")
    if len(coverage.tags) > shown:
        yield dim(f"  and {pluralize(len(coverage.tags) - shown, 'more tag')}, which --json lists")


def _advice(coverage: Coverage) -> Iterator[str]:
    lacking = [pluralize(row.add, f"{tag} case") for tag, row in coverage.tags.items() if row.add]
    if lacking:
        yield from paragraph(safe(f"Missing: add {', '.join(lacking)}.", 1000))
    elif coverage.untagged:
        yield "No kind of case is missing."
    else:
        yield "The mix meets its target."
    if untagged := coverage.untagged:
        have = f"{pluralize(len(untagged), 'case')} {'has' if len(untagged) == 1 else 'have'}"
        yield from paragraph(safe(f"{have} none of the target's tags: {format_names(untagged)}."))
        yield "Tagging those may change what is missing."
