"""The recording proxy: an address on loopback for each trial's model calls.

It lives in the run's process, so what a trial spent outlasts its worker's crash or timeout.
"""

import asyncio
import os
import socket
from contextlib import AsyncExitStack

from aiohttp import web

from goldgate.core.limits import RECORD_SIZE
from goldgate.core.loop_thread import LoopThread
from goldgate.core.secrets import remember
from goldgate.core.urls import is_loopback
from goldgate.proxy.call_log import ModelCallLog
from goldgate.proxy.upstream import Upstream, refusal
from goldgate.records.tools import READ_ONLY, VENDORS, Scene, ToolboxSettings, risk_of
from goldgate.records.trace import Action, Trace, Usage
from goldgate.tracing.dialects import find_actions
from goldgate.tracing.flatten import merge_actions

_KEY_HEADERS = ("Authorization", "X-Api-Key", "Api-Key")
_WHOSE_CALL = (
    "a model call came from a worker that trials share, and cannot be told to be this trial's; "
    "use ctx.openai_base_url or ctx.anthropic_base_url, or drop `proxy.shared_workers`"
)


class ProxyRoute:
    """A way into the proxy. `addresses` has the variables that the vendors' SDKs read."""

    def __init__(
        self, origin: str, routes: "dict[str, ProxyRoute]", *, shared: bool = False
    ) -> None:
        self._token, self._routes = f"sk-goldgate-0{os.urandom(16).hex()}", routes
        self.addresses = {f"{v.upper()}_BASE_URL": f"{origin}/{self._token}/{v}" for v in VENDORS}
        self.shared = shared
        self.logs: list[ModelCallLog] = []  # of the trials that it now leads to
        routes[self._token] = self

    def close(self) -> None:
        self._routes.pop(self._token, None)


class Recording:
    """One call of the agent, which reaches the proxy by its own route or by its worker's."""

    def __init__(
        self,
        own: ProxyRoute,
        worker: ProxyRoute | None,
        settings: ToolboxSettings,
        scene: Scene | None,
    ) -> None:
        self.addresses = own.addresses
        self._own, self._settings, self._scene = own, settings, scene or Scene()
        self._log = ModelCallLog()
        self._routes = [own, worker] if worker else [own]
        for route in self._routes:
            route.logs.append(self._log)

    def close(self) -> None:
        self._own.close()
        for route in self._routes:
            route.logs = [log for log in route.logs if log is not self._log]

    def finish(self, trace: Trace) -> None:
        """Adds what was seen to the trace, except what the agent or the gateway told already."""
        self.close()
        trace.usage = _fuller(self._log.usage(self._settings.prices), trace.usage)
        if self._log.gaps:
            trace.gaps = list(dict.fromkeys([*(trace.gaps or ()), *self._log.gaps]))
        if conversation := self._log.conversation():
            messages, calls = conversation
            known = find_actions(trace.messages or []) if trace.actions is None else trace.actions
            trace.actions, outside = merge_actions(known or [], calls)
            trace.messages = trace.messages or messages
            if self._settings.read_only and (breaches := self._not_reads(outside)):
                trace.violations = [*(trace.violations or ()), *breaches]

    def _not_reads(self, actions: list[Action]) -> list[str]:
        return [
            f"{action.tool}: the agent's model called it in read-only mode, and it is {risk}"
            for action in actions
            if (risk := risk_of(action.tool, self._settings.tools, self._scene.tools)) != READ_ONLY
        ]


def _fuller(seen: Usage | None, told: Usage | None) -> Usage | None:
    """The two describe the same calls, so they are never added."""
    if seen is None or told is None:
        return seen or told
    if (told.total_tokens or 0) > (seen.total_tokens or 0):  # some calls went another way
        return told
    if seen.cost is None and told.total_tokens in (None, seen.total_tokens):
        seen.cost = told.cost
    return seen


class Proxy:
    """One a run. It has its own thread, since an agent may block the run's event loop."""

    def __init__(self, settings: ToolboxSettings) -> None:
        self._settings = settings
        self._home = asyncio.get_running_loop()
        self._routes: dict[str, ProxyRoute] = {}
        self._upstreams: dict[str, Upstream] = {}
        listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._thread = LoopThread("goldgate-proxy")
        self._thread.submit(self._listen(listener))

    def route(self, *, shared: bool) -> ProxyRoute:
        """For a worker, whose agent may build its client before any trial."""
        return ProxyRoute(self._origin, self._routes, shared=shared)

    def record(self, scene: Scene | None, worker: ProxyRoute | None = None) -> Recording:
        return Recording(ProxyRoute(self._origin, self._routes), worker, self._settings, scene)

    def close(self) -> None:
        self._thread.close()

    async def _listen(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=RECORD_SIZE.value)
        app.router.add_route(
            "*", f"/{{token}}/{{vendor:{'|'.join(VENDORS)}}}/{{path:.*}}", self._serve
        )
        # When an agent hangs up, so do we, and the model stops as it would without us.
        runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True
        )
        async with AsyncExitStack() as held:
            held.enter_context(listener)
            for vendor in VENDORS:
                if url := getattr(self._settings.proxy, vendor):
                    self._upstreams[vendor] = Upstream(vendor, url, direct=is_loopback(url))
                    held.push_async_callback(self._upstreams[vendor].close)
            held.push_async_callback(runner.cleanup)
            await runner.setup()
            await web.SockSite(runner, listener, backlog=4096).start()
            await asyncio.Event().wait()

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        vendor, route = request.match_info["vendor"], self._routes.get(request.match_info["token"])
        if route is None:
            return refusal(404, "this is the address of no trial that is running")
        logs = list(route.logs)
        if vendor not in self._upstreams:
            return _turned_away(logs, f"the agent called {vendor}, which `proxy` does not name")
        if route.shared and logs:
            return _turned_away(logs, _WHOSE_CALL)
        for name in _KEY_HEADERS:  # a server may quote the key in an error, which is then stored
            if key := request.headers.get(name, "").rpartition(" ")[2]:
                self._home.call_soon_threadsafe(remember, key, "API key")
        log = logs[0] if logs else ModelCallLog()  # a call made at import is no trial's
        return await self._upstreams[vendor].forward(request, request.match_info["path"], log)


def _turned_away(logs: list[ModelCallLog], reason: str) -> web.Response:
    for log in logs:
        log.gaps.append(reason)
    return refusal(400, reason)
