"""What every handler needs: the suite, its store, and a way to answer with a page."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

from aiohttp import web

from goldgate.report.html.render import render
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig

P = ParamSpec("P")
T = TypeVar("T")


class Site:
    def __init__(self, config: SuiteConfig, store: Store) -> None:
        self.config = config
        self.store = store
        self.suite = config.settings.name or "goldgate"
        self._thread = ThreadPoolExecutor(1, "goldgate-store")

    async def call(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs work on the one thread that may use the store's connection."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, partial(work, *args, **kwargs))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)


SITE = web.AppKey("site", Site)


def page(request: web.Request, template: str, /, status: int = 200, **values: Any) -> web.Response:
    text = render(template, **{"suite": request.app[SITE].suite} | values)
    return web.Response(text=text, status=status, content_type="text/html")


def whole_number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, "") or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise web.HTTPBadRequest(text=f"'{name}' must be a whole number.")
    return int(text)
