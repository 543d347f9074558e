"""Production quality and its alerts, for the terminal."""

from collections.abc import Iterator

import click

from goldgate.core.text import pluralize
from goldgate.metrics.catalog import format_metric, is_share
from goldgate.production.records import METRICS, Denials, MonitorReport
from goldgate.records.monitor import MONTH
from goldgate.report.figures import RANGE, written_range, written_value
from goldgate.report.layout import bold, dim, paragraph, safe, spaced, table

MOST_REASONS = 8


def monitor_lines(report: MonitorReport) -> Iterator[str]:
    moment = report.as_of[:16].replace("T", " ")
    heading = [
        f"{bold(safe(report.suite, 60))}  {dim(f'production, the {MONTH} days to {moment} UTC')}",
        f"{pluralize(report.traces, 'trace')}, {report.reviewed:,} reviewed",
    ]
    denials = _denial_lines(report.denials)
    yield from spaced(heading, _metric_lines(report), denials, _alert_lines(report))


def written_difference(name: str, difference: float | None) -> str:
    if difference is None:
        return "-"
    size = (
        f"{abs(difference) * 100:.1f} pt"
        if is_share(name)
        else format_metric(name, abs(difference))
    )
    if size == "0.0 pt" or abs(difference) < 1e-12:
        return "same"
    return f"{'+' if difference > 0 else '-'}{size}"


def _metric_lines(report: MonitorReport) -> Iterator[str]:
    if not report.traces:
        yield from paragraph("Take traces in with: goldgate ingest FILE")
        return
    rows = [
        (
            name,
            written_value(name, report.metrics[name]),
            written_range(name, report.intervals[name]),
            f"{report.counts[name]:,}",
            written_difference(name, report.change[name]),
            written_difference(name, report.gap[name]),
        )
        for name in METRICS
    ]
    yield from table(("Metrics", "value", RANGE, "count", "change", "gap"), rows, "<><>>>")
    run = report.pre_release
    gap = f"to the pre-release run {safe(run.run)}" if run else "needs a whole pre-release run"
    note = (
        "Accuracy and false positives count reviewed traces only. "
        f"The change is from the {MONTH} days before; the gap {'is ' if run else ''}{gap}."
    )
    yield from map(dim, paragraph(note, "  "))


def _denial_lines(denials: Denials) -> Iterator[str]:
    if not denials.reasons:
        return
    rows = [
        (safe(entry.reason or "(no reason)", 40), f"{entry.count:,}", entry.kind)
        for entry in denials.reasons[:MOST_REASONS]
    ]
    yield from table(("Denials", "count", "kind"), rows, "<><")
    if hidden := denials.reasons[MOST_REASONS:]:
        yield dim(f"  and {pluralize(len(hidden), 'more reason')}, which --json lists")
    summary = (
        f"{pluralize(denials.defects, 'defect')} to promote, "
        f"{pluralize(denials.preferences, 'preference')} to tune for, "
        f"{denials.unknown:,} unknown to review."
    )
    yield from map(dim, paragraph(summary, "  "))


def _alert_lines(report: MonitorReport) -> Iterator[str]:
    if not report.alerts:
        yield click.style("No alerts.", fg="green", bold=True)
    else:
        yield click.style(pluralize(len(report.alerts), "alert"), fg="red", bold=True)
        width = max(len(alert.name) for alert in report.alerts)
        for alert in report.alerts:
            yield from paragraph(safe(alert.message, 600), f"  {bold(alert.name.ljust(width))}  ")
    if posted := [f"{n.alert} {n.event}" for n in report.notifications if n.error is None]:
        yield from map(dim, paragraph(f"Posted to the webhook: {', '.join(posted)}."))
