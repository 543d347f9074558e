"""Serves each trial's gateway on loopback, for agents that are not Python functions.

A trial's addresses are /trials/NUMBER/TOKEN/ROUTE. The token is in the path for clients that
cannot set a header, and the number is beside it so that another trial's token is noticed.
"""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable

from aiohttp import web

from goldgate.core.limits import RECORD_SIZE
from goldgate.core.loop_thread import LoopThread, in_thread
from goldgate.core.plugins import import_extra
from goldgate.records.errors import BadInput
from goldgate.tools.access import Access, Admissions, Refused
from goldgate.tools.gateway import Gateway
from goldgate.tools.over_http import failure, serve_tools

# Answers a request that is known to be this trial's. The path goes on in match_info["rest"].
Route = Callable[[web.Request, Access], Awaitable[web.StreamResponse]]


class ToolServer:
    """One a process, in a thread of its own, started on first use."""

    def __init__(self, on_stray: Callable[[str], None] | None = None) -> None:
        """`on_stray` hears of calls so late that their trial's gateway is no longer kept."""
        # One added here is served at `Access.url(name)`, behind the same checks.
        self.routes: dict[str, Route] = {"tools": serve_tools, "mcp": self._serve_mcp}
        self._admissions = Admissions(on_stray)
        self._limit = RECORD_SIZE.value
        self._lock = threading.Lock()
        self._thread: LoopThread | None = None
        self._hosts: tuple[str, ...] = ()

    def admit(self, gateway: Gateway) -> Access:
        with self._lock:
            if self._thread is None:
                # Listening already, so a request simply waits for the thread.
                listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
                port = listener.getsockname()[1]
                self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
                self._thread = LoopThread("goldgate-tools")
                self._thread.submit(self._listen(listener))
        return self._admissions.admit(gateway, f"http://{self._hosts[0]}")

    def close(self) -> None:
        with self._lock:
            thread, self._thread = self._thread, None
        if thread:
            thread.close()

    async def _listen(self, listener: socket.socket) -> None:
        self._mcp: asyncio.Task[Route] | None = None
        app = web.Application(client_max_size=self._limit)
        path = r"/trials/{number:[0-9]{1,18}}/{token}/{route}{slash:/?}{rest:.*}"
        app.router.add_route("*", path, self._serve)
        app.router.add_route("*", "/{anything:.*}", _nowhere)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        with listener:
            try:
                await runner.setup()
                await web.SockSite(runner, listener, backlog=4096).start()
                await asyncio.Event().wait()
            finally:
                await runner.cleanup()

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        headers, path = request.headers, request.match_info
        # A web page can reach loopback too, by a name of its own or from its own origin.
        origin = headers.get("Origin", self._hosts[0]).removeprefix("http://")
        if headers.get("Host") not in self._hosts or origin not in self._hosts:
            return failure("foreign", "this server answers no other Host or Origin than its own")
        route = self.routes.get(path["route"])
        if route is None:
            return await _nowhere(request)
        tokens = [path["token"]]
        if "Authorization" in headers:
            tokens.append(headers["Authorization"].rpartition(" ")[2])
        try:
            access = self._admissions.identify(int(path["number"]), tokens)
        except Refused as refusal:
            return failure(refusal.kind, str(refusal))
        return await route(request, access)

    async def _serve_mcp(self, request: web.Request, access: Access) -> web.StreamResponse:
        self._mcp = self._mcp or asyncio.create_task(_mcp_route())
        return await (await asyncio.shield(self._mcp))(request, access)


async def _mcp_route() -> Route:
    try:  # the SDK takes seconds to import, and other trials are calling meanwhile
        module = await in_thread(import_extra, "goldgate.tools.over_mcp", "mcp")
    except BadInput as error:
        reason = f"the agent asked for MCP, and {error.cause}. {error.remedy}"

        async def without_sdk(request: web.Request, access: Access) -> web.Response:
            access.gateway.gap(reason)
            return failure("unavailable", reason)

        return without_sdk
    route: Route = await module.start()
    return route


async def _nowhere(request: web.Request) -> web.Response:
    return failure("not_found", "nothing is served here; use the address given to this trial")
