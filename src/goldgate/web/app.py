"""The web app. A handler reaches the store only through `request.app[SITE].call`."""

from collections.abc import Collection
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from goldgate.core.secrets import redact
from goldgate.core.text import printable
from goldgate.production.web import dashboard as production
from goldgate.production.web import intake, review
from goldgate.records.errors import BadInput, RunStopped
from goldgate.report.html.render import asset
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.web import runs
from goldgate.web.guard import add_headers, guard
from goldgate.web.site import SITE, Site, page

_ROUTES = [runs.routes, review.routes, production.routes, intake.routes]
_ASSET_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def make_app(
    config: SuiteConfig, store: Store, *, token: str | None = None, hosts: Collection[str] = ()
) -> web.Application:
    app = web.Application(
        middlewares=[guard(token, hosts), _explain],
        handler_args={"auto_decompress": False},  # read_body does that, within its limit
    )
    app[SITE] = Site(config, store)
    app.on_response_prepare.append(add_headers)
    app.cleanup_ctx.append(intake.lifetime)  # ends before the store's thread does
    app.on_cleanup.append(_close)
    app.router.add_get(r"/static/{name:[a-z]+}.{kind:css|js|svg}", _static)
    for routes in _ROUTES:
        app.add_routes(routes)
    return app


async def _static(request: web.Request) -> web.Response:
    name, kind = request.match_info["name"], request.match_info["kind"]
    try:
        return web.Response(text=asset(f"{name}.{kind}"), content_type=_ASSET_TYPES[kind])
    except OSError:
        raise web.HTTPNotFound from None


@web.middleware
async def _explain(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A browser gets a refusal as a page; any other client as text."""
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
