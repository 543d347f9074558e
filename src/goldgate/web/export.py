"""A run's reports as downloads: the files that `goldgate report` writes."""

import re
from collections.abc import Callable, Iterable
from itertools import chain, islice

from aiohttp import web

from goldgate.files.text import BYTE_ORDER_MARK
from goldgate.report.export import trials_as_csv, trials_as_json_lines
from goldgate.report.html.standalone import html_report
from goldgate.report.junit import junit_xml
from goldgate.report.markdown import markdown_summary
from goldgate.run.result import Run, json_parts
from goldgate.run.twins import Twins
from goldgate.web.runs import find_run
from goldgate.web.site import SITE, Routes

_WRITERS: dict[str, Callable[[Run], Iterable[str]]] = {
    "html": lambda run: [html_report(run.stored, run.results, Twins(run).find_passing)],
    "csv": lambda run: chain([BYTE_ORDER_MARK], trials_as_csv(run.stored)),
    "jsonl": lambda run: trials_as_json_lines(run.stored),
    "json": json_parts,
    "md": lambda run: [markdown_summary(run.results)],
    "xml": lambda run: [junit_xml(run.results, (c.id for c, _ in run.stored.cases()), run.trials)],
}

routes = Routes()


@routes.get(f"/runs/{{run}}/export.{{ending:{'|'.join(_WRITERS)}}}", allow_head=False)
async def _export(request: web.Request) -> web.StreamResponse:
    site, ending = request.app[SITE], request.match_info["ending"]
    run = await site.call(lambda: Run(find_run(site, request.match_info["run"])))
    parts = iter(await site.call(_WRITERS[ending], run))
    name = re.sub(r"[^A-Za-z0-9-]", "_", run.id)
    response = web.StreamResponse()
    response.headers["Content-Disposition"] = f'attachment; filename="goldgate-{name}.{ending}"'
    await response.prepare(request)
    while batch := await site.call(lambda: list(islice(parts, 100))):
        await response.write("".join(batch).encode())
    return response
