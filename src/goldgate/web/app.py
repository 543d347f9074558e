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
from goldgate.web.guard import LARGEST_FORM, add_headers, guard, is_browser, read_form
from goldgate.web.sign_in import require_token
from goldgate.web.site import SITE, Routes, Site, page

# Each has `routes`, in the order of their tabs. The `templates/` and `static/` of its top package
# are served too, and static files of one name are joined.
ROUTE_MODULES = (
    "goldgate.web.runs",
    "goldgate.web.export",
    "goldgate.compare.pages",
    "goldgate.production.web.review",
    "goldgate.production.web.dashboard",
    "goldgate.production.web.promote",
    "goldgate.production.web.intake",
)
_ASSET_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def make_app(
    config: SuiteConfig, store: Store, *, token: str | None = None, hosts: Collection[str] = ()
) -> web.Application:
    """Return the app. `hosts` are the names that it answers to, beside loopback's."""
    sign_in = [require_token(token)] if token else []
    app = web.Application(
        middlewares=[guard(hosts, any_address=bool(token)), *sign_in, _explain],
        client_max_size=LARGEST_FORM,
        handler_args={"auto_decompress": False},  # read_body does that, within its limit
    )
    tables: list[Routes] = [import_module(name).routes for name in ROUTE_MODULES]
    packages = dict.fromkeys(name.split(".")[1] for name in ROUTE_MODULES)
    folders = tuple(Path(__file__).parents[1] / package for package in packages)
    tabs = [routes.tab for routes in tables if routes.tab]
    app[SITE] = Site(config, store, folders, tabs, sign_out=bool(token))
    app.on_response_prepare.append(add_headers)
    app.on_cleanup.append(_close)
    app.router.add_get(r"/static/{name:[a-z]+}.{kind:css|js|svg}", _static, name="static")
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
    """Show a refusal to a browser as a page with what was typed, and to others as text."""
    is_form = request.content_type == "application/x-www-form-urlencoded"
    try:
        return await handler(request)
    except (BadInput, RunStopped) as error:
        status, cause = 400 if isinstance(error, BadInput) else 503, redact(str(error))
    except web.HTTPClientError as error:
        if not is_browser(request):
            raise
        status, cause = error.status, error.text or ""
    if not is_browser(request):
        return web.Response(status=status, text=printable(cause, keep_lines=True))
    form = await read_form(request) if is_form and status != 413 else {}
    heading = HTTPStatus(status).phrase
    return page(request, "problem.html", status, heading=heading, cause=cause, form=form)


async def _close(app: web.Application) -> None:
    app[SITE].close()
