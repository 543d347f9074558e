"""Production quality over the last 30 days, and its alerts."""

import time
from collections.abc import Iterator
from datetime import datetime

from goldgate.core.times import DAY, iso
from goldgate.production.alerts import find_alerts
from goldgate.production.denials import tally_denials
from goldgate.production.figures import counts_of, differences, intervals_of, metrics_of
from goldgate.production.records import METRICS, Day, MonitorReport, PreRelease, Totals
from goldgate.production.store.traces import Production
from goldgate.records.monitor import MONTH, MonitorSettings
from goldgate.records.results import Selection
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig


def monitor(
    config: SuiteConfig, store: Store, *, as_of: float | None = None, notify: bool
) -> MonitorReport:
    """As at `as_of`, in epoch seconds, or now. With `notify`, changes go to the suite's webhook."""
    report = _report(config, store, time.time() if as_of is None else as_of)
    settings = config.settings.monitor
    if notify and settings and settings.webhook is not None:
        from goldgate.production.webhooks import post_changes, resolved

        with config.locate_errors("monitor", "webhook"):
            webhook = resolved(settings.webhook)
        report.notifications = post_changes(report, webhook, store)
    return report


def _report(config: SuiteConfig, store: Store, end: float) -> MonitorReport:
    suite, settings = config.settings.name, config.settings.monitor or MonitorSettings()
    production = Production(store, suite)
    start = end - MONTH * DAY
    totals = production.totals(start, end)
    metrics = metrics_of(totals)
    previous = metrics_of(production.totals(start - MONTH * DAY, start))
    pre_release = _pre_release(store, suite, end)
    return MonitorReport(
        suite=suite,
        since=iso(start, timespec="seconds"),
        as_of=iso(end, timespec="seconds"),
        traces=totals.traces,
        reviewed=totals.reviewed,
        metrics=metrics,
        intervals=intervals_of(totals),
        counts=counts_of(totals),
        previous=previous,
        change=differences(metrics, previous),
        pre_release=pre_release,
        gap=differences(metrics, pre_release.metrics if pre_release else {}),
        alerts=find_alerts(production, settings, config.settings.tools, end),
        denials=tally_denials(production.requests(start, end), settings),
        daily=list(_days(production, start, end)),
    )


def _days(production: Production, start: float, end: float) -> Iterator[Day]:
    by_day = production.daily(start, end)
    midnight = start // DAY * DAY
    while midnight < end:
        day = iso(midnight)[:10]
        totals = by_day.get(day) or Totals()
        yield Day(day, totals.traces, totals.reviewed, metrics_of(totals))
        midnight += DAY


def _pre_release(store: Store, suite: str, end: float) -> PreRelease | None:
    """A partial run, or a sweep's variant, is no measure of the release, and is passed over."""
    for run in store.runs(suite):
        record = run.record
        fewer = record.gated and record.why_no_release()
        if record.selection != Selection() or record.not_a_release or fewer:
            continue
        if datetime.fromisoformat(record.started).timestamp() >= end:
            continue
        results = run.results()
        if results is None or not results.complete:
            continue
        if results.regression and results.regression.stopped_early:
            continue
        metrics = {name: results.metrics.get(name) for name in METRICS}
        return PreRelease(record.id, record.started, metrics)
    return None
