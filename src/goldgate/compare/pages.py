"""The web page of two runs side by side."""

from aiohttp import web

from goldgate.compare.comparison import Comparison, compare, list_graded, to_compared_run
from goldgate.compare.output import AMOUNTS, HEADLINES, describe_gap, format_change, list_waits
from goldgate.records.errors import BadInput
from goldgate.run.history import decision_of
from goldgate.web.runs import case_links, find_run, list_runs
from goldgate.web.site import Routes, Site, Values

MOST_CHOICES = 200
MOST_MOVED = 100

routes = Routes()


@routes.page("/compare", "compare.html", section="runs")
def _compare(site: Site, request: web.Request) -> Values:
    """Show two runs. By default B is the newest, and A the one before B."""
    ids = [run.record.id for run in list_runs(site)]
    if not ids:
        raise web.HTTPNotFound(text="There is no run to compare. Make one: goldgate run")
    b = find_run(site, request.query.get("b") or ids[0])
    older = ids[ids.index(b.record.id) + 1 :] if b.record.id in ids else []
    a = find_run(site, request.query.get("a") or (older or ids)[0])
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
        **_side_by_side(found),
        "decisions": [decision_of(run, run.results()) for run in (a, b)],
        "links": [case_links(a), case_links(b)],
    }


def _side_by_side(found: Comparison) -> Values:
    known = [name for name in AMOUNTS if {found.a.metrics[name], found.b.metrics[name]} != {None}]
    known += list_waits(found)
    too_few = "in too few trials to rule out flakiness"
    return {
        "found": found,
        "headline": HEADLINES[found.finding][0],
        "in_words": describe_gap(found),
        "changes": [
            (name, format_change(found, name))
            for name in ("accuracy", *list_graded(found), *known, "trials")
        ],
        "most": MOST_MOVED,
        "movements": [
            ("Broken", "worse in B", found.broken),
            ("Lost", f"worse in B, {too_few}", found.lost),
            ("Fixed", "better in B", found.fixed),
            ("Gained", f"better in B, {too_few}", found.gained),
            ("Flaky", "passing only some of the time", found.flaky),
        ],
    }
