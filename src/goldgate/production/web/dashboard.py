"""Production: the dashboard, its traces, and the cases that they can become."""

import time
from contextlib import closing
from typing import Any, NamedTuple, get_args
from urllib.parse import urlencode

from aiohttp import web

from goldgate.core.secrets import redact
from goldgate.core.times import DAY
from goldgate.core.values import fingerprint
from goldgate.production.denials import TRACES_READ
from goldgate.production.monitor import monitor
from goldgate.production.promotion.promoter import (
    PromotedCase,
    Promoter,
    draft_case,
    find_candidates,
    write_cases,
)
from goldgate.production.records import METRICS, MonitorReport, ObservedTrace
from goldgate.production.store.traces import SEARCHED, Only, ProductionStore
from goldgate.records.errors import BadInput, suggest
from goldgate.records.settings import MONTH
from goldgate.report.html.charts import Point
from goldgate.web.guard import read_form
from goldgate.web.site import SITE, Routes, Site, page

routes = Routes(tab=("Production", "/production"))

_KINDS = get_args(Only)
_CANDIDATES_SHOWN = 10  # each is drafted in full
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


class _Candidate(NamedTuple):
    """A trace with the case that it would become, or why it cannot become one."""

    observed: ObservedTrace
    draft: PromotedCase | None
    mark: str = ""  # of the case as it was shown
    obstacle: str = ""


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


@routes.get("/production/trace")
async def trace(request: web.Request) -> web.Response:
    site, trace_id = request.app[SITE], request.query.get("id", "")
    observed = await site.call(ProductionStore(site.store, site.suite).get, trace_id)
    if observed is None:
        raise web.HTTPNotFound(text="There is no such trace. It may have been purged.")
    offer = None if observed.promoted else (await site.call(_draft_candidates, site, [observed]))[0]
    return page(request, "production_trace.html", observed=observed, offer=offer)


@routes.get("/production/candidates")
async def candidates(request: web.Request) -> web.Response:
    site = request.app[SITE]

    def gather() -> dict[str, Any]:
        found = find_candidates(site.config, site.store)
        found.sort(key=lambda observed: not observed.trace.consent)
        done = ProductionStore(site.store, site.suite).get(request.query.get("promoted", ""))
        return {
            "offers": _draft_candidates(site, found[:_CANDIDATES_SHOWN]) if found else [],
            "more": len(found) > _CANDIDATES_SHOWN,
            "promoted": done and done.promoted,
        }

    return page(request, "production_candidates.html", **await site.call(gather))


@routes.post("/production/promote")
async def promote_trace(request: web.Request) -> web.Response:
    site, form = request.app[SITE], await read_form(request)
    trace_id = request.query.get("id", "")

    def write() -> None:
        draft = draft_case(site.config, site.store, trace_id)
        if fingerprint(draft.case) != form.get("mark"):
            raise web.HTTPConflict(
                text="The case has changed since it was shown, so nothing was written. "
                "Go back, reload the page and look at it again."
            )
        write_cases(site.config, site.store, draft)

    await site.call(write)
    raise web.HTTPSeeOther(f"/production/candidates?{urlencode({'promoted': trace_id})}")


def _draft_candidates(site: Site, found: list[ObservedTrace]) -> list[_Candidate]:
    try:
        with closing(Promoter(site.config, site.store)) as promoter:
            return [_draft_candidate(promoter, observed) for observed in found]
    except BadInput as error:  # a fault in the suite's own files must not hide the traces
        return [_Candidate(observed, None, obstacle=str(error)) for observed in found]


def _draft_candidate(promoter: Promoter, observed: ObservedTrace) -> _Candidate:
    try:
        draft = promoter.draft_trace(observed.trace.id or "")
    except BadInput as error:
        return _Candidate(observed, None, obstacle=error.cause)
    return _Candidate(observed, draft, fingerprint(draft.case))
