"""Payments: localstripe, for the real Stripe SDK. Each trial's API key is an account."""

import secrets
from typing import Any

from goldgate.core.shapes import Section, convert
from goldgate.records.errors import BadInput, suggest
from goldgate.tools.sandboxes.base import Sandbox, Site, Space
from goldgate.tools.sandboxes.process import SandboxServer, ServerProcess, require_extra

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
        require_extra("localstripe", "payments")
        self._server = SandboxServer(f"{__name__}.server")

    def start(self) -> None:
        self._server.running()

    def open(self) -> Space:
        return _StripeAccount(self._server.running(), self.site.timeout)

    def close(self) -> None:
        self._server.close()


class _StripeAccount(Space):
    def __init__(self, server: ServerProcess, timeout: float) -> None:
        self._server = server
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
        return self._server.order(verb, {"key": self._key, **details}, self._timeout)
