"""The web app. A handler reaches the store only through `request.app[SITE].call`."""

from collections.abc import Collection
from http import HTTPStatus
from importlib import import_module
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from goldgate.core.secrets import redact
from goldgate.core.text import printable
from goldgate.records.errors import BadInput, RunStopped
from goldgate.report.html.render import asset
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.web.guard import add_headers, guard
from goldgate.web.site import SITE, Routes, Site, page

# Each has `routes`, in the order of their tabs. The `templates/` and `static/` of its top package
# are served too, and static files of one name are joined.
ROUTE_MODULES = (
    "goldgate.web.runs",
    "goldgate.compare.pages",
    "goldgate.production.web.review",
    "goldgate.production.web.dashboard",
    "goldgate.production.web.intake",
)
_ASSET_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def make_app(
    config: SuiteConfig, store: Store, *, token: str | None = None, hosts: Collection[str] = ()
) -> web.Application:
    """Return the app. `hosts` are the names that it answers to, beside loopback's."""
    app = web.Application(
        middlewares=[guard(token, hosts), _explain],
        handler_args={"auto_decompress": False},  # read_body does that, within its limit
    )
    tables: list[Routes] = [import_module(name).routes for name in ROUTE_MODULES]
    packages = dict.fromkeys(name.split(".")[1] for name in ROUTE_MODULES)
    folders = tuple(Path(__file__).parents[1] / package for package in packages)
    app[SITE] = Site(config, store, folders, [routes.tab for routes in tables if routes.tab])
    app.on_response_prepare.append(add_headers)
    app.on_cleanup.append(_close)
    app.router.add_get(r"/static/{name:[a-z]+}.{kind:css|js|svg}", _static)
    for routes in tables:
        app.add_routes(routes)
        app.cleanup_ctx.extend(routes.lifetimes)  # these end before the store's thread does
    return app


async def _static(request: web.Request) -> web.Response:
    name, kind = request.match_info["name"], request.match_info["kind"]
    if not (text := asset(f"{name}.{kind}", request.app[SITE].folders)):
        raise web.HTTPNotFound
    return web.Response(text=text, content_type=_ASSET_TYPES[kind])


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Show a refusal to a browser as a page, and to any other client as text."""
    is_browser = "text/html" in request.headers.get("Accept", "")
    try:
        return await handler(request)
    except (BadInput, RunStopped) as error:
        status, cause = 400 if isinstance(error, BadInput) else 503, redact(str(error))
    except web.HTTPClientError as error:
        if not is_browser:
            raise
        status, cause = error.status, error.text or ""
    if not is_browser:
        return web.Response(status=status, text=printable(cause, keep_lines=True))
    return page(request, "problem.html", status, heading=HTTPStatus(status).phrase, cause=cause)


async def _close(app: web.Application) -> None:
    app[SITE].close()
