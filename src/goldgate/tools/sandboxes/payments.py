"""Payments: localstripe, for the real Stripe SDK. Each trial's API key is an account."""

import http.client
import secrets
from typing import Any

import msgspec

from goldgate.records.errors import BadInput, describe, suggest
from goldgate.records.shapes import Section, convert
from goldgate.records.values import encode
from goldgate.tools.sandboxes.base import LOOPBACK, Sandbox, SandboxError, Site, Space
from goldgate.tools.sandboxes.process import Running, Server, require

CONTROL_PATH = "/_goldgate/"
TOKEN_VARIABLE = "GOLDGATE_CONTROL_TOKEN"

# The keys of a fixture and of the state. Each may refer to those before it.
KINDS = (
    "products",
    "plans",
    "coupons",
    "tax_rates",
    "payment_methods",
    "customers",
    "setup_intents",
    "subscriptions",
    "invoiceitems",
    "invoices",
    "payment_intents",
    "charges",
    "refunds",
    "payouts",
)


class Payments(Sandbox):
    class Options(Section):
        """Stripe's API, served by localstripe."""

    def __init__(self, options: Options, site: Site) -> None:
        super().__init__(options, site)
        require("localstripe", "payments")
        self._token = secrets.token_hex(16)
        self._server = Server(f"{__name__}_server", {TOKEN_VARIABLE: self._token})

    def start(self) -> None:
        self._server.running()

    def open(self) -> Space:
        return _Account(self._server.running(), self._token, self.site.timeout)

    def close(self) -> None:
        self._server.close()


class _Account(Space):
    def __init__(self, server: Running, token: str, timeout: float) -> None:
        self._server = server
        self._token = token
        self._timeout = timeout
        self._key = f"sk_test_{secrets.token_hex(12)}"
        self.address = {"api_base": server.url, "api_key": self._key}
        self.environment = {"STRIPE_API_BASE": server.url, "STRIPE_API_KEY": self._key}
        self._order("open")

    def load(self, fixture: Any) -> None:
        fixture = convert(fixture, dict[str, list[dict[str, Any]]])
        for kind in fixture:
            if kind not in KINDS:
                raise BadInput(f"unknown key '{kind}'", remedy=suggest(kind, KINDS), path=(kind,))
        if refusal := self._order("load", fixture=fixture):
            raise BadInput(refusal["cause"], path=tuple(refusal["path"]))

    def state(self) -> Any:
        return self._order("state")

    def check(self) -> None:
        self._order("ping")

    def reset(self) -> None:
        self._order("reset")

    def _order(self, verb: str, **details: Any) -> Any:
        self._server.check()
        connection = http.client.HTTPConnection(LOOPBACK, self._server.port, timeout=self._timeout)
        body = encode({"key": self._key, **details})
        try:
            connection.request("POST", CONTROL_PATH + verb, body, {"X-Control": self._token})
            reply = connection.getresponse()
            if reply.status != 200:
                raise SandboxError(f"its server answered '{verb}' with HTTP {reply.status}")
            return msgspec.json.decode(reply.read())
        except (OSError, http.client.HTTPException) as error:
            self._server.check(patience=1)
            raise SandboxError(f"its server does not answer: {describe(error)}") from None
        finally:
            connection.close()
