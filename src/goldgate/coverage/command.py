"""`goldgate coverage`: the suite's mix of cases, held against a target and against production."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from goldgate.cli.command import Output, subcommand
from goldgate.cli.options import suite_argument
from goldgate.core.text import format_names, pluralize
from goldgate.metrics.catalog import percent
from goldgate.production.store.traces import ProductionStore
from goldgate.production.traffic import Request, TrafficKind, group_traffic, read_traffic
from goldgate.records.case import Case
from goldgate.report.layout import dim, paragraph, safe, spaced, table
from goldgate.suite.config import SuiteConfig

DEFAULT_TARGET = {"happy_path": 0.8, "edge": 0.15, "unknown": 0.05}
_SLACK = 1e-9
_MOST_ROUNDS = 10_000
MOST_TAGS = 12


class TagCoverage(msgspec.Struct, omit_defaults=True):
    cases: int
    share: float | None  # of all cases
    target: float | None
    add: int  # new cases with this tag that would meet the target
    production: float | None = None  # the share of traces with this tag or playbook


class Coverage(msgspec.Struct):
    """The document that `coverage --json` prints."""

    cases: int
    golden: int
    tags: dict[str, TagCoverage]  # the target's, then production's and the others by size
    untagged: list[str]  # cases with none of the target's tags
    traces: int = 0  # of production, which its kinds rest on
    production: list[TrafficKind] = []


@subcommand()
@suite_argument
def command(suite_file: str, store: str | None) -> Output:
    """Hold the suite's mix of cases against its target, and say what is missing.

    The target is the suite's `coverage` setting: by default 80% happy_path, 15% edge and
    5% unknown. If the store has production traces, their mix is shown beside the suite's. The
    agent is not called, and a shortfall still exits with 0.
    """
    config = SuiteConfig.read(Path(suite_file))
    cases = config.cases().cases
    requests = read_traffic(ProductionStore(config.open_store(store), config.settings.name))
    found = measure_coverage(cases, config.settings.coverage, requests)
    return Output(found, coverage_lines(found))


def measure_coverage(
    cases: Sequence[Case], target: dict[str, float] | None, requests: Sequence[Request] = ()
) -> Coverage:
    target = target or DEFAULT_TARGET
    counts = Counter([tag for case in cases for tag in dict.fromkeys(case.tags)])
    add = _count_additions(counts, target, len(cases))
    seen = Counter(tag for request in requests for tag in request.tags)
    tags = {
        tag: TagCoverage(
            counts[tag],
            counts[tag] / len(cases) if cases else None,
            target.get(tag),
            add.get(tag, 0),
            seen[tag] / len(requests) if seen else None,
        )
        for tag in target | dict(seen.most_common(MOST_TAGS)) | dict(counts.most_common())
    }
    untagged = [case.id for case in cases if target.keys().isdisjoint(case.tags)]
    golden, kinds = sum(bool(case.golden) for case in cases), group_traffic(requests, cases)
    return Coverage(len(cases), golden, tags, untagged, len(requests), kinds)


def _count_additions(counts: Counter[str], target: dict[str, float], cases: int) -> dict[str, int]:
    """Return the fewest new cases that bring every tag to its share, to the nearest case."""
    wanted = {tag: share for tag, share in target.items() if share > 0}

    def short_at(size: int) -> dict[str, int]:
        return {
            tag: max(0, max(1, math.floor(share * size + 0.5 - _SLACK)) - counts[tag])
            for tag, share in wanted.items()
        }

    whole = sum(wanted.values())
    if whole > 1 + _SLACK:  # the tags overlap, so one new case may serve several
        return short_at(cases)
    if whole > 1 - _SLACK:  # no room for untagged cases: they need a tag, not more company
        cases = sum(counts[tag] for tag in wanted)
    # New cases enlarge the suite, and so the number that each tag needs.
    size = cases
    for _ in range(_MOST_ROUNDS):
        grown = cases + sum(short_at(size).values())
        if grown == size:
            break
        size = grown
    return short_at(size)


def coverage_lines(coverage: Coverage) -> Iterator[str]:
    heading = f"{pluralize(coverage.cases, 'case')}, {coverage.golden:,} golden"
    yield from spaced(
        [heading], _mix_lines(coverage), _advice_lines(coverage), _production_lines(coverage)
    )


def _production_lines(coverage: Coverage) -> Iterator[str]:
    if not coverage.production:
        return
    rows = []
    for kind in coverage.production[:MOST_TAGS]:
        share = percent(kind.cases / coverage.cases) if coverage.cases else ""
        short = round(kind.share * coverage.cases) - kind.cases
        short = max(short, 0 if kind.cases else 1)
        rows.append(
            (
                safe(kind.kind, 40),
                percent(kind.share),
                share,
                f"{kind.cases:,}",
                f"{short:,}" if short else "",
            )
        )
    yield from table(("Requests", "production", "suite", "cases", "short by"), rows, "<>>>>")
    rest = 1 - sum(kind.share for kind in coverage.production[:MOST_TAGS])
    others = f"; {percent(rest)} are of other kinds" if rest > _SLACK else ""
    yield dim(f"  Of {pluralize(coverage.traces, 'recent trace')}{others}")


def _mix_lines(coverage: Coverage) -> Iterator[str]:
    shown = MOST_TAGS + sum(row.target is not None for row in coverage.tags.values())
    rows = [
        (
            safe(tag, 40),
            f"{row.cases:,}",
            *("" if share is None else percent(share) for share in (row.share, row.target)),
            f"{row.add:,}" if row.add else "",
            *([] if row.production is None else [percent(row.production)]),
        )
        for tag, row in list(coverage.tags.items())[:shown]
    ]
    heads = ("Tags", "cases", "share", "target", "to add", "production")[: len(rows[0])]
    yield from table(heads, rows, "<>>>>>"[: len(heads)])
    if len(coverage.tags) > shown:
        yield dim(f"  and {pluralize(len(coverage.tags) - shown, 'more tag')}, which --json lists")


def _advice_lines(coverage: Coverage) -> Iterator[str]:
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
