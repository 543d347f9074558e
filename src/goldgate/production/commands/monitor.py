"""goldgate monitor"""

from collections.abc import Iterator
from datetime import UTC, date, datetime

import click

from goldgate.cli.command import Output, subcommand
from goldgate.core.text import pluralize, preview
from goldgate.metrics.catalog import format_metric, is_share, percent
from goldgate.production.denials import TRACES_READ
from goldgate.production.figures import QUESTIONS
from goldgate.production.monitor import monitor
from goldgate.production.records import METRICS, Denials, MonitorReport
from goldgate.records.errors import BadInput
from goldgate.records.settings import MONTH
from goldgate.report.figures import RANGE, format_range, format_value
from goldgate.report.layout import bold, dim, paragraph, safe, spaced, table
from goldgate.suite.config import open_production

_MOST_REASONS = 8
_MOST_RATES = 20


@subcommand()
@click.argument("suite_file", metavar="[SUITE]", required=False)
@click.option("--suite", "named_suite", hidden=True)  # as ingest takes it
@click.option("--as-of", metavar="DATE", help="As at the start of that day, UTC. Default: now.")
@click.option("--no-notify", is_flag=True, help="Post nothing to the suite's webhook.")
def command(
    suite_file: str | None,
    named_suite: str | None,
    as_of: str | None,
    no_notify: bool,
    store: str | None,
) -> Output:
    """Show production quality over the last 30 days, and raise alerts.

    The exit code is 1 while any alert fires, and a store with no traces is one. The rules and the
    webhook are the suite's `monitor` setting.
    """
    end = None if as_of is None else _start_of(as_of)
    config, opened = open_production(suite_file or named_suite, store)
    report = monitor(config, opened, as_of=end, notify=not no_notify)
    notes = [
        f"The webhook was not told that {post.alert} {post.event}: {post.error}. "
        "The next monitor tries again."
        for post in report.notifications
        if post.error
    ]
    return Output(report, _monitor_lines(report), "block" if report.alerts else "pass", notes=notes)


def _monitor_lines(report: MonitorReport) -> Iterator[str]:
    moment = report.as_of[:16].replace("T", " ")
    heading = [
        f"{bold(safe(report.suite, 60))}  {dim(f'production, the {MONTH} days to {moment} UTC')}",
        f"{pluralize(report.traces, 'trace')}, {report.reviewed:,} reviewed",
    ]
    yield from spaced(
        heading,
        _metric_lines(report),
        _grader_lines(report),
        _cause_lines(report),
        _denial_lines(report.denials),
        _rate_lines(report),
        _preference_lines(report),
        _alert_lines(report),
    )


def _format_difference(name: str, difference: float | None) -> str:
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


def _start_of(text: str) -> float:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = date.min
    if day.year < 1970:
        cause = f"--as-of takes a date from 1970 on, and {preview(text)} is none"
        raise BadInput(cause, remedy="Write it like 2026-01-31.")
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


def _metric_lines(report: MonitorReport) -> Iterator[str]:
    if not report.traces:
        yield from paragraph("Take traces in with: goldgate ingest FILE")
        return
    rows = [
        (
            name,
            format_value(name, report.metrics[name]),
            format_range(name, report.intervals[name]),
            f"{report.counts[name]:,}",
            _format_difference(name, report.change[name]),
            _format_difference(name, report.gap[name]),
        )
        for name in METRICS
    ]
    yield from table(("Metrics", "value", RANGE, "count", "change", "gap"), rows, "<><>>>")
    run = report.pre_release
    gap = f"to the pre-release run {safe(run.run)}" if run else "needs a whole pre-release run"
    note = (
        "Accuracy, false positives, fixes and times are estimated from the reviews. "
        f"The change is from the {MONTH} days before; the gap {'is ' if run else ''}{gap}."
    )
    if any(report.metrics[name] is None and report.counts[name] for name in QUESTIONS):
        note += " Some kinds of trace have no review yet, so a figure is unknown: goldgate serve"
    yield from map(dim, paragraph(note, "  "))


def _grader_lines(report: MonitorReport) -> Iterator[str]:
    rows = [
        (safe(one.name, 40), f"{one.traces:,}", f"{one.failed:,}", f"{one.ungraded:,}")
        for one in report.graders
    ]
    if rows:
        yield from table(("Sampled graders", "traces", "failed", "ungraded"), rows, "<>>>")


def _cause_lines(report: MonitorReport) -> Iterator[str]:
    if not report.causes:
        return
    yield bold("Causes")
    for number, cause in enumerate(report.causes, 1):
        text = f"{cause.title}: {pluralize(cause.traces, 'trace')}, such as {cause.example}"
        yield from paragraph(safe(text), f"{number:>3}. ")
        for words in cause.shared:
            yield from paragraph(safe(words), dim("     shared  "))
    yield dim(f"  Counted in the newest {TRACES_READ:,} traces of each kind of failure.")


def _rate_lines(report: MonitorReport) -> Iterator[str]:
    rows = [
        (
            safe(one.playbook or "(no playbook)", 30),
            safe(one.risk, 20),
            f"{one.requests:,}",
            percent(one.rate),
        )
        for one in report.denial_rates[:_MOST_RATES]
    ]
    if rows:
        yield from table(("Denial rates", "risk", "requests", "denied"), rows, "<<>>")
    if hidden := report.denial_rates[_MOST_RATES:]:
        yield dim(f"  and {pluralize(len(hidden), 'lower rate')}, which --json lists")


def _preference_lines(report: MonitorReport) -> Iterator[str]:
    rows = [
        (
            f"{one.by} {safe(one.value, 36)}",
            safe(one.reason, 16),
            f"{one.count:,}",
            percent(one.share, 0),
            "-" if one.usual_share is None else percent(one.usual_share, 0),
        )
        for one in report.preferences
    ]
    if rows:
        yield from table(("Preferences", "reason", "count", "share", "of all"), rows, "<<>>>")
        yield dim(f"  Counted in the newest {TRACES_READ:,} traces with a preference.")


def _denial_lines(denials: Denials) -> Iterator[str]:
    if not denials.reasons:
        return
    rows = [
        (safe(entry.reason or "(no reason)", 40), f"{entry.count:,}", entry.kind)
        for entry in denials.reasons[:_MOST_REASONS]
    ]
    yield from table(("Denials", "count", "kind"), rows, "<><")
    if hidden := denials.reasons[_MOST_REASONS:]:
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
