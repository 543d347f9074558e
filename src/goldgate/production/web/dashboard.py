"""Production: the dashboard and its traces."""

import time
from typing import Any, get_args
from urllib.parse import urlencode

from aiohttp import web

from goldgate.core.secrets import redact
from goldgate.core.times import DAY
from goldgate.production.denials import TRACES_READ
from goldgate.production.monitor import monitor
from goldgate.production.records import METRICS, MonitorReport
from goldgate.production.store.traces import SEARCHED, Only, ProductionStore
from goldgate.production.web.promote import forget_removed_cases
from goldgate.records.errors import BadInput, suggest
from goldgate.records.settings import MONTH
from goldgate.report.html.charts import Point
from goldgate.web.site import SITE, Routes, page

routes = Routes(tab=("Production", "/production"))

_KINDS = get_args(Only)
_HIGH_IS_GOOD = ("accuracy", "fix_appropriate", "time_acceptable")
_TITLES = {
    "accuracy": "Accuracy",
    "false_positive_rate": "False positives",
    "error_rate": "Errors",
    "fix_appropriate": "Appropriate fixes",
    "time_acceptable": "Acceptable times",
    "mean_seconds": "Time to answer",
    "escalation_rate": "Escalations",
    "false_approval_rate": "Approved as is",
    "mean_cost": "Cost a trace",
}


@routes.get("/production")
async def dashboard(request: web.Request) -> web.Response:
    site = request.app[SITE]
    report = await site.call(monitor, site.config, site.store, notify=False)
    limits = {alert.name: alert.threshold for alert in report.alerts}
    series = {metric: _series(report, metric, limits.get(metric)) for metric in METRICS}
    return page(
        request,
        "production.html",
        report=report,
        series=series,
        limits=limits,
        titles=_TITLES,
        traces_read=TRACES_READ,
        config_error=site.config_error and redact(str(site.config_error)),
    )


def _series(report: MonitorReport, metric: str, limit: float | None) -> list[Point]:
    """Return a metric by the day. Where an alert fires, the days past its limit stand out."""

    def tone(value: float | None) -> str:
        if value is None or limit is None:
            return "plain"
        return "bad" if (value < limit if metric in _HIGH_IS_GOOD else value > limit) else "plain"

    values = ((day.day, day.metrics.get(metric)) for day in report.daily)
    return [Point(day, value, tone=tone(value)) for day, value in values]


@routes.get("/production/traces")
async def traces(request: web.Request) -> web.Response:
    site = request.app[SITE]
    asked = {name: request.query.get(name, "") for name in ("text", "only", "playbook", "tenant")}
    if asked["only"] not in ("", *_KINDS):
        raise BadInput(
            f"no filter is named '{asked['only']}'", remedy=suggest(asked["only"], _KINDS)
        )
    filters: dict[str, Any] = {name: value for name, value in asked.items() if value}
    period: dict[str, Any] = {}
    if (reason := request.query.get("denied_for")) is not None:  # as the dashboard counts them
        filters["denied_for"] = reason
        period = {"since": time.time() - MONTH * DAY, "until": time.time()}
    found, after = await site.call(
        ProductionStore(site.store, site.suite).page,
        after=request.query.get("after") or None,
        **filters | period,
    )
    await site.call(forget_removed_cases, site, found)
    older = after and f"?{urlencode(filters | {'after': after})}"
    return page(
        request,
        "production_traces.html",
        found=found,
        asked=asked,
        reason=reason,
        kinds=_KINDS,
        older=older,
        searched=SEARCHED,
    )
