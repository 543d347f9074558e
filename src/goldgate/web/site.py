"""What every handler needs: the suite, its store, and a way to answer with a page."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from aiohttp import web

from goldgate.records.errors import BadInput
from goldgate.report.html.render import environment
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig

P = ParamSpec("P")
T = TypeVar("T")
Values = dict[str, Any]
View = Callable[["Site", web.Request], Values]
Lifetime = Callable[[web.Application], AsyncIterator[None]]


class Routes(web.RouteTableDef):
    """What a module of `web.app.ROUTE_MODULES` adds to the app, under the name `routes`.

    `tab` is a name and an address for the header.
    """

    def __init__(self, *, tab: tuple[str, str] | None = None) -> None:
        super().__init__()
        self.tab = tab
        self.lifetimes: list[Lifetime] = []

    def lifetime(self, context: Lifetime) -> Lifetime:
        """Register a generator that starts with the server, and ends before the store closes."""
        self.lifetimes.append(context)
        return context

    def page(self, path: str, template: str, *, section: str) -> Callable[[View], View]:
        """Serve the template, filled with a view's values. The view runs on the store's thread."""

        def register(view: View) -> View:
            def fill(site: Site, request: web.Request) -> str:
                return site.render(template, section=section, **view(site, request))

            @self.get(path)
            async def handle(request: web.Request) -> web.Response:
                site = request.app[SITE]
                text = await site.call(fill, site, request)
                return web.Response(text=text, content_type="text/html")

            return view

        return register


class Site:
    """The suite and the store that are served. `folders` hold templates and static files."""

    def __init__(
        self,
        config: SuiteConfig,
        store: Store,
        folders: tuple[Path, ...],
        tabs: Sequence[tuple[str, str]],
        *,
        sign_out: bool,
    ) -> None:
        self._sign_out = sign_out
        self.folders = folders
        self._tabs = tabs
        self._config = config
        self._stamp = _read_stamp(config)
        self.config_error: BadInput | None = None
        self.store = store
        self.suite = config.settings.name or "goldgate"
        self._thread = ThreadPoolExecutor(1, "goldgate-store")

    @property
    def config(self) -> SuiteConfig:
        """Return the suite, with `monitor` and `tools` as its file now has them.

        While the file is broken, the last good ones hold and `config_error` says why.
        """
        document, stamp = self._config.document, _read_stamp(self._config)
        if document and stamp != self._stamp:
            try:
                edited = SuiteConfig.read(Path(document.file)).settings
            except BadInput as error:
                self.config_error = error
            else:
                self._config = self._config.with_settings(
                    monitor=edited.monitor, tools=edited.tools
                )
                self.config_error = None
            self._stamp = stamp
        return self._config

    def render(self, template: str, /, **values: Any) -> str:
        common = {"suite": self.suite, "sections": self._tabs, "sign_out": self._sign_out}
        return environment(self.folders).get_template(template).render(common | values)

    async def call(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run work on the one thread that may use the store's connection."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, partial(work, *args, **kwargs))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


def _read_stamp(config: SuiteConfig) -> tuple[int, int] | None:
    """Return what changes when the suite's file is saved, if there is one."""
    try:
        stat = Path(config.document.file).stat() if config.document else None
    except OSError:
        return None
    return (stat.st_mtime_ns, stat.st_size) if stat else None


SITE = web.AppKey("site", Site)


def page(request: web.Request, template: str, /, status: int = 200, **values: Any) -> web.Response:
    """Return the filled template as a response."""
    text = request.app[SITE].render(template, **values)
    return web.Response(text=text, status=status, content_type="text/html")


def whole_number(request: web.Request, name: str, default: int) -> int:
    """Return the query's parameter, or refuse the request if it is no whole number."""
    text = request.query.get(name, "") or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise web.HTTPBadRequest(text=f"'{name}' must be a whole number.")
    return int(text)
