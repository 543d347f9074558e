"""Runs localstripe on loopback, with an account for each API key and nothing on disk.

Only ever run as a process of its own: localstripe is GPL, and keeps its state in globals.
"""

import asyncio
from collections.abc import Iterator, MutableMapping
from contextvars import ContextVar
from importlib import import_module
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from goldgate.records.errors import describe
from goldgate.tools.sandboxes.base import LOOPBACK
from goldgate.tools.sandboxes.payments import KINDS
from goldgate.tools.sandboxes.process import CONTROL_PATH, announce, has_control_token

_accounts: dict[str, dict[str, Any]] = {}
# Payments that settle later run in tasks of their own, which inherit the request's account.
_account: ContextVar[dict[str, Any]] = ContextVar("account")


class _AccountStore(MutableMapping[str, Any]):
    """Stands in for localstripe's one store."""

    def __getitem__(self, key: str) -> Any:
        return _account.get()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        _account.get()[key] = value

    def __delitem__(self, key: str) -> None:
        del _account.get()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(_account.get())

    def __len__(self) -> int:
        return len(_account.get())

    def dump_to_disk(self) -> None:
        pass


class _StripeService:
    def __init__(self) -> None:
        resources: Any = import_module("localstripe.resources")
        resources.store = _AccountStore()  # before the server's module takes a reference to it
        resources.schedule_webhook = lambda event: None
        self._resources = resources
        self._server = import_module("localstripe.server")
        self._classes = {f"{c.object}s": c for c in resources.StripeObject.__subclasses__()}
        self.app: web.Application = self._server.app
        self.app.middlewares.insert(0, self._admit)

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith(CONTROL_PATH) and has_control_token(request.headers):
            order = await request.json()
            return web.json_response(
                self._control(request.path.removeprefix(CONTROL_PATH), **order)
            )
        account = _accounts.get(self._server.get_api_key(request))
        # localstripe's own /_config routes take no key, and act on every account.
        if account is None or not request.path.startswith("/v1/"):
            error = {"type": "invalid_request_error", "message": "Invalid API Key provided."}
            return web.json_response({"error": error}, status=401)
        _account.set(account)
        return await handler(request)

    def _control(self, verb: str, key: str, fixture: Any = None) -> Any:
        if verb == "reset":
            _accounts.pop(key, None)
            return None
        account = _accounts.setdefault(key, {})
        _account.set(account)
        if verb == "load":
            return self._load(fixture)
        if verb == "state":
            state: dict[str, list[Any]] = {kind: [] for kind in KINDS}
            for item in list(account.values()):
                if (kind := f"{item.object}s") in state:
                    state[kind].append(item._export())
            return state
        return None

    def _load(self, fixture: dict[str, list[dict[str, Any]]]) -> Any:
        """Create the items, and return the first that is rejected, with the cause."""
        for kind in KINDS:
            for index, item in enumerate(fixture.get(kind, ())):
                try:
                    self._put(self._classes[kind], item)
                except Exception as error:
                    return {"path": [kind, index], "cause": _cause(error)}
        return None

    def _put(self, cls: Any, fields: dict[str, Any]) -> None:
        chosen = fields.pop("id", None)
        card = fields.pop("card", None) if cls.object == "customer" else None
        prefix = getattr(cls, "_id_prefix", "")
        if chosen is None:
            made = cls._api_create(**fields)
        elif f"{cls.object}:{chosen}" in _account.get():
            made = cls._api_update(chosen, **fields)
        elif cls.object in ("coupon", "plan", "product"):
            made = cls._api_create(id=str(chosen), **fields)
        elif str(chosen).startswith(prefix):
            made = self._create_as(chosen, cls, fields)
        else:
            raise self._resources.UserError(400, f"its id must start with {prefix}")
        if card is not None:
            details = {"number": str(card), "exp_month": 12, "exp_year": 2099, "cvc": "123"}
            method = self._classes["payment_methods"](type="card", card=details)
            method._api_attach(method.id, customer=made.id)
            made.invoice_settings["default_payment_method"] = method.id

    def _create_as(self, chosen: str, cls: Any, fields: dict[str, Any]) -> Any:
        """Create an item with a chosen id. Cases need that, and Stripe's API rarely allows it."""
        base = self._resources.StripeObject
        original, unused = base.__init__, [chosen]

        def initialise(item: Any, id: str | None = None) -> None:
            original(item, unused.pop() if unused and type(item) is cls else id)

        base.__init__ = initialise
        try:
            return cls._api_create(**fields)
        finally:
            base.__init__ = original


def _cause(error: Exception) -> str:
    """Return why an item was rejected.

    localstripe says "Bad request" for most faults, but the assertion that failed names one.
    """
    import traceback

    if not hasattr(error, "body"):
        return describe(error)
    message = str(error.body["error"].get("message"))
    if isinstance(error.__context__, AssertionError):
        rule = traceback.extract_tb(error.__context__.__traceback__)[-1].line or ""
        return f"{message} (it requires: {rule.removeprefix('assert ')})"
    return f"{message} (something that it refers to)" if message == "Not Found" else message


async def _serve() -> None:
    runner = web.AppRunner(_StripeService().app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, 0, backlog=1024).start()
    announce(runner.addresses[0][1])
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve())
