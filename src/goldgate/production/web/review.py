"""The review queues: one for each run, and one for production."""

from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from goldgate.files.json_text import parse_json
from goldgate.production.review_queue import ProductionQueue, RunQueue, count_run_causes
from goldgate.records.errors import BadInput, suggest
from goldgate.web.guard import read_form
from goldgate.web.site import SITE, Routes, Site, page, whole_number

routes = Routes(tab=("Review", "/review"))

_RUNS_LISTED = 20
_MOST_TRACES = 100
_ANSWERS = {"yes": True, "no": False, "": None}


@routes.get("/review")
async def overview(request: web.Request) -> web.Response:
    site = request.app[SITE]

    def gather() -> dict[str, Any]:
        runs = site.store.runs(site.suite)[:_RUNS_LISTED]
        queue = ProductionQueue(site.config.settings, site.store)
        causes = {"Production, the last 30 days": queue.count_causes()}
        causes |= {f"Run {run.record.id}": count_run_causes(run) for run in runs}
        return {
            "runs": [(run.record, len(run.verdicts())) for run in runs],
            "in_production": len(queue.waiting(_MOST_TRACES)),
            "causes": {source: counts for source, counts in causes.items() if counts},
        }

    return page(request, "review.html", most=_MOST_TRACES, **await site.call(gather))


@routes.get("/review/runs/{run}")
async def next_trial(request: web.Request) -> web.Response:
    site, case = request.app[SITE], request.query.get("case")
    at, repeat = whole_number(request, "at", 0), whole_number(request, "repeat", 0)

    def gather() -> dict[str, Any]:
        queue = _run_queue(site, request.match_info["run"])
        waiting = queue.waiting()
        place = at % max(1, len(waiting))
        item = queue.find(case, repeat) if case else waiting[place] if waiting else None
        shown, trace = queue.evidence(item) if item else (None, None)
        return {
            "run": queue.stored.record.id,
            "item": item,
            "case": shown,
            "trace": trace,
            "earlier": queue.stored.verdicts().get((case or "", repeat)),
            "at": place,
            "left": len(waiting),
            "total": len(queue.items),
        }

    return _queue_page(request, "review_trial.html", await site.call(gather))


@routes.post("/review/runs/{run}")
async def review_trial(request: web.Request) -> web.Response:
    site, form = request.app[SITE], await read_form(request)
    case, repeat = request.query.get("case", ""), whole_number(request, "repeat", 0)
    review, at = _read_review(site, form), whole_number(request, "at", 0)

    def record() -> None:
        queue = _run_queue(site, request.match_info["run"])
        queue.record(queue.find(case, repeat), **review)

    await site.call(record)
    raise _redirect(request, at=at, saved=case, saved_repeat=repeat)


@routes.get("/review/production")
async def next_trace(request: web.Request) -> web.Response:
    site, chosen = request.app[SITE], request.query.get("trace")
    at = whole_number(request, "at", 0)

    def gather() -> dict[str, Any]:
        queue = ProductionQueue(site.config.settings, site.store)
        waiting = queue.waiting(_MOST_TRACES)
        place = at % max(1, len(waiting))
        item = queue.find(chosen) if chosen else waiting[place] if waiting else None
        return {
            "item": item,
            "earlier": item.observed.reviews[-1] if item and item.observed.reviews else None,
            "at": place,
            "left": len(waiting),
            "most": _MOST_TRACES,
        }

    return _queue_page(request, "review_trace.html", await site.call(gather))


@routes.post("/review/production")
async def review_trace(request: web.Request) -> web.Response:
    site, form = request.app[SITE], await read_form(request)
    trace_id, at = request.query.get("trace", ""), whole_number(request, "at", 0)
    review = _read_review(site, form) | {
        "fix_appropriate": _read_yes_no(form, "fix_appropriate"),
        "time_acceptable": _read_yes_no(form, "time_acceptable"),
        "expected": _read_expected(form.get("expected", "")),
    }
    queue = ProductionQueue(site.config.settings, site.store)
    await site.call(lambda: queue.record(queue.find(trace_id), **review))
    raise _redirect(request, at=at, saved=trace_id)


def _read_expected(text: str) -> Any:
    """Return the value if the text is JSON, else the text. What starts like data must parse."""
    text = text.strip()
    try:
        return parse_json(text) if text else None
    except BadInput as error:
        if text[0] not in "{[":
            return text
        remedy = "Go back and correct it, or put it in double quotes if it is text."
        raise BadInput(f"the right answer is not JSON: {error.cause}", remedy=remedy) from None


def _run_queue(site: Site, run_id: str) -> RunQueue:
    return RunQueue(site.store, site.store.find(run_id, site.suite))


def _queue_page(request: web.Request, template: str, values: dict[str, Any]) -> web.Response:
    return page(
        request,
        template,
        causes=request.app[SITE].config.settings.failure_causes(),
        saved=request.query.get("saved"),
        saved_repeat=whole_number(request, "saved_repeat", 0),
        **values,
    )


def _read_review(site: Site, form: dict[str, str]) -> dict[str, Any]:
    correct, cause = _read_yes_no(form, "correct"), form.get("cause") or None
    if correct is None:
        raise BadInput("the review has no verdict", remedy="Go back, and pick right or wrong.")
    if cause and cause not in (causes := site.config.settings.failure_causes()):
        raise BadInput(f"'{cause}' is not one of the causes", remedy=suggest(cause, causes))
    return {"correct": correct, "cause": cause, "comment": form.get("comment", "").strip() or None}


def _read_yes_no(form: dict[str, str], name: str) -> bool | None:
    if (word := form.get(name, "")) not in _ANSWERS:
        raise BadInput(f"'{name}' must be yes or no")
    return _ANSWERS[word]


def _redirect(request: web.Request, **query: str | int) -> web.HTTPSeeOther:
    return web.HTTPSeeOther(f"{request.rel_url.raw_path}?{urlencode(query)}")
