"""What a run would take, for the terminal."""

from collections.abc import Callable, Iterator
from functools import partial

from goldgate.core.text import pluralize
from goldgate.metrics.catalog import format_metric
from goldgate.report.layout import bold, dim, paragraph, safe, table, warning_lines
from goldgate.run.estimate_records import Estimate, Range, Spending

_cost = partial(format_metric, "mean_cost")


def estimate_lines(found: Estimate) -> Iterator[str]:
    fewest, most = found.trials
    trials = pluralize(most, "trial") if fewest == most else f"{fewest:,} to {most:,} trials"
    yield f"{bold(safe(found.suite, 80))}  {pluralize(found.cases, 'case')}, {trials}"
    yield dim("A dry run: the suite is valid, and nothing was called or stored.")
    yield ""
    parts = {"agent": found.agent, "judges": found.judges}
    rows = [_row(name, part, found.run) for name, part in parts.items()]
    rows.append(("both", "", _span(found.cost, _cost), "", ""))
    yield from table(("Estimate", "tokens", "cost", "time", "from"), rows, "<>>><")
    bases = {part.basis for part in parts.values()}
    notes = {
        f"Time is for {pluralize(found.concurrency, 'trial')} at once.": "run" in bases,
        "The regression gate stops when it is sure, which can be outside this range.": (
            most > fewest
        ),
        "Prompt sizes leave out tool calls and guess at replies.": "prompts" in bases,
        "Run a few cases with --case or --tag, and the next estimate goes by them.": (
            found.agent.basis in (None, "prompts")
        ),
    }
    yield from map(dim, paragraph(" ".join(note for note, due in notes.items() if due), "  "))
    yield from warning_lines(found.warnings)


def _row(name: str, part: Spending, run: str | None) -> tuple[str, ...]:
    sources = {"run": f"run {run}", "prompts": "prompt sizes", "free": "no paid call", None: ""}
    return (
        name,
        _span(part.tokens, "{:,.0f}".format),
        _span(part.cost, _cost),
        _span(part.seconds, _time),
        sources[part.basis],
    )


def _time(seconds: float) -> str:
    return f"{seconds / 60:,.0f} min" if seconds >= 120 else format_metric("mean_seconds", seconds)


def _span(values: Range | None, write: Callable[[float], str]) -> str:
    return "unknown" if values is None else " to ".join(dict.fromkeys(map(write, values)))
