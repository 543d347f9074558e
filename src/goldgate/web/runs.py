"""The pages of runs: their list and trends, one run, its trials, a trace, and two side by side."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from aiohttp import web

from goldgate.compare.comparison import compare
from goldgate.compare.stored import to_compared_run
from goldgate.records.errors import BadInput
from goldgate.report.html.call_differences import CallDifferences
from goldgate.report.html.overview import overview
from goldgate.report.html.render import render
from goldgate.report.html.several_runs import is_partial, latest, side_by_side, trends
from goldgate.report.html.trial import NOT_PASSED, OUTCOMES, PAGE_SIZE, Detail, Listed
from goldgate.run.history import decision_of
from goldgate.run.result import Run
from goldgate.store.runs import StoredRun
from goldgate.store.trial_search import TrialSearch
from goldgate.web.site import SITE, Site, whole_number

LONGEST_SEARCH = 200
MOST_CHOICES = 200
_POSITION, _REPEAT = "{position:[0-9]{1,9}}", "{repeat:[0-9]{1,9}}"

Values = dict[str, Any]
View = Callable[[Site, web.Request], Values]
routes = web.RouteTableDef()


def _shown(path: str, template: str) -> Callable[[View], View]:
    """Serves a view, which reads the store and so runs on its thread."""

    def register(view: View) -> View:
        def fill(site: Site, request: web.Request) -> str:
            return render(template, suite=site.suite, section="runs", **view(site, request))

        @routes.get(path)
        async def handle(request: web.Request) -> web.Response:
            site = request.app[SITE]
            return web.Response(text=await site.call(fill, site, request), content_type="text/html")

        return view

    return register


@_shown("/", "runs.html")
def _list(site: Site, request: web.Request) -> Values:
    runs = _runs(site)
    text, number = _search_text(request), max(1, whole_number(request, "page", 1))
    matching = [run for run in runs if text.lower() in _words_of(run)]
    start = (number - 1) * PAGE_SIZE
    shown = [(run, run.results()) for run in matching[start : start + PAGE_SIZE]]
    recent = [] if text or start else [results for _, results in shown if results]
    return {
        "total": len(runs),
        "rows": [(run.record, results, decision_of(run, results)) for run, results in shown],
        "latest": None if text or start else _latest_release(runs),
        "trends": trends(recent),
        "is_partial": is_partial,
        "text": text,
        "number": number,
        "more": len(matching) > start + PAGE_SIZE,
    }


@_shown("/runs/{run}", "run.html")
def _overview(site: Site, request: web.Request) -> Values:
    stored = _find(site, request.match_info["run"])
    home = _home(stored)
    found = overview(Run(stored).results, _case_links(stored), lambda n: f"{home}/trials?tag={n}")
    return found | {"home": home, "view": "overview"}


@_shown("/runs/{run}/trials", "trials.html")
def _trials(site: Site, request: web.Request) -> Values:
    stored = _find(site, request.match_info["run"])
    results = Run(stored).results
    text, outcome = _search_text(request), request.query.get("outcome", "")
    tags = list(results.slices)
    tag = whole_number(request, "tag", 0) if request.query.get("tag") else None
    if outcome not in ("", *OUTCOMES) or (tag is not None and tag >= len(tags)):
        raise web.HTTPBadRequest(text="There is no such outcome or tag to filter by.")
    number = max(1, whole_number(request, "page", 1))
    skipped = (number - 1) * PAGE_SIZE
    search, tag_name = TrialSearch(stored), None if tag is None else tags[tag]
    matches, total = search.page(
        skipped, PAGE_SIZE, text=text, outcome=outcome, failing=outcome == NOT_PASSED, tag=tag_name
    )
    found = [Listed(position, trial, search.case(position).tags) for position, trial in matches]
    chosen = {"text": text, "outcome": outcome, "tag": tag, "outcomes": OUTCOMES}
    paging = {"found": found, "total": total, "number": number, "skipped": skipped}
    return {"results": results, "home": _home(stored), "view": "trials", **chosen, **paging}


@_shown(f"/runs/{{run}}/cases/{_POSITION}", "trial.html")
@_shown(f"/runs/{{run}}/trials/{_POSITION}/{_REPEAT}", "trial.html")
def _trial(site: Site, request: web.Request) -> Values:
    """With no repeat named, the case's first trial that did not pass."""
    stored = _find(site, request.match_info["run"])
    search, position = TrialSearch(stored), int(request.match_info["position"])
    repeats, wanted = search.repeats(position), request.match_info.get("repeat")
    fitting = [trial for trial in repeats if wanted is None or trial.repeat == int(wanted)]
    if not fitting:
        raise web.HTTPNotFound(text="The run has no such trial.")
    trial = min(fitting, key=lambda trial: trial.outcome == "pass")
    slot = position, trial.repeat
    case, trace = search.case(position), stored.trace(*slot)
    return {
        "run": stored.record.id,
        "home": _home(stored),
        "position": position,
        "repeats": repeats,
        "shown": Detail(case, trial, trace, CallDifferences(stored.record).rows(case, trace)),
        "steps": [
            ("Previous", "k", search.beside(slot, later=False)),
            ("Next", "j", search.beside(slot, later=True)),
            ("Next failure", "f", search.beside(slot, later=True, failing=True)),
        ],
    }


@_shown("/compare", "compare.html")
def _compare(site: Site, request: web.Request) -> Values:
    """By default B is the newest run, and A the one before B."""
    ids = [run.record.id for run in _runs(site)]
    if not ids:
        raise web.HTTPNotFound(text="There is no run to compare. Make one: goldgate run")
    b = _find(site, request.query.get("b") or ids[0])
    older = ids[ids.index(b.record.id) + 1 :] if b.record.id in ids else []
    a = _find(site, request.query.get("a") or (older or ids)[0])
    choices = dict.fromkeys([*ids[:MOST_CHOICES], a.record.id, b.record.id])
    values = {"a": a.record.id, "b": b.record.id, "choices": choices, "found": None}
    if a.record.id == b.record.id:
        return values | {"obstacle": "A comparison takes two different runs."}
    try:
        (found,) = compare([to_compared_run(a), to_compared_run(b)])
    except BadInput as error:
        return values | {"obstacle": str(error)}
    return {
        **values,
        **side_by_side(found),
        "decisions": [decision_of(run, run.results()) for run in (a, b)],
        "links": [_case_links(a), _case_links(b)],
    }


def _latest_release(runs: list[StoredRun]) -> dict[str, str] | None:
    """Returns the banner of the newest run that was meant as a verdict, if it has ended."""
    for run in runs:
        if not run.record.why_no_release():
            if (results := run.results()) is None:
                return None
            if results.verdict.gated:
                return latest(results)
    return None


def _runs(site: Site) -> list[StoredRun]:
    """With no suite file at hand, those of every suite."""
    return site.store.runs(site.suite if site.config.document else None)


def _find(site: Site, run_id: str) -> StoredRun:
    try:
        return site.store.find(run_id, None)
    except BadInput as error:
        raise web.HTTPNotFound(text=error.cause) from None


def _home(stored: StoredRun) -> str:
    return f"/runs/{quote(stored.record.id, safe='')}"


def _case_links(stored: StoredRun) -> Callable[[str], str | None]:
    search = TrialSearch(stored)

    def link(case: str) -> str | None:
        position = search.position_of(case)
        return None if position is None else f"{_home(stored)}/cases/{position}"

    return link


def _search_text(request: web.Request) -> str:
    return request.query.get("q", "").strip()[:LONGEST_SEARCH]


def _words_of(run: StoredRun) -> str:
    record = run.record
    return f"{record.id} {record.started} {record.versions.git_commit or ''} {record.suite}".lower()
