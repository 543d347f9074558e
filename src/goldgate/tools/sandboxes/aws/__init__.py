"""The `aws` sandbox: an account a trial on moto's server, for the real boto3.

This is the run's side. The accounts live in the server's process: see `server`.
"""

from typing import Annotated, Any

from goldgate.core.shapes import Section, doc
from goldgate.core.values import to_json
from goldgate.records.errors import BadInput
from goldgate.tools.sandboxes.base import Sandbox, SandboxError, Site, Space
from goldgate.tools.sandboxes.process import SandboxServer, ServerProcess, require_extra

REGION_VARIABLE = "GOLDGATE_AWS_HOME_REGION"
DUMMY = "goldgate-dummy"


class Aws(Sandbox):
    class Options(Section):
        """An AWS account for each trial, served by moto."""

        region: Annotated[str, doc("Where fixtures are loaded and the agent is sent.")] = (
            "us-east-1"
        )

    def __init__(self, options: Options, site: Site) -> None:
        super().__init__(options, site)
        for module in ("boto3", "moto", "flask"):
            require_extra(module, "aws")
        self._server = SandboxServer(f"{__name__}.server", {REGION_VARIABLE: options.region})

    def start(self) -> None:
        self.ask(self._server.running(), "verify")

    def open(self) -> "AwsSpace":
        server = self._server.running()
        return AwsSpace(self, server, self.ask(server, "open"))

    def close(self) -> None:
        self._server.close()

    def ask(self, server: ServerProcess, order: str, *args: Any) -> Any:
        """Call a method of `Accounts` in the server, and return its result or raise its error."""
        reply = server.order(order, to_json(list(args)), self.site.timeout)
        if "rejected" in reply:
            raise BadInput(reply["rejected"], remedy=reply["remedy"], path=tuple(reply["path"]))
        if "failed" in reply:
            raise SandboxError(reply["failed"])
        return reply["result"]


class AwsSpace(Space):
    def __init__(self, sandbox: Aws, server: ServerProcess, key: str) -> None:
        self._sandbox, self._server, self._key = sandbox, server, key
        self.address = address(server.url, sandbox.options.region, key)
        self.environment = _environment(self.address)

    def load(self, fixture: Any) -> None:
        self._sandbox.ask(self._server, "load", self._key, fixture)

    def state(self) -> Any:
        return self._sandbox.ask(self._server, "state", self._key)

    def check(self) -> None:
        self._sandbox.ask(self._server, "check", self._key)

    def reset(self) -> None:
        self._sandbox.ask(self._server, "reset", self._key)


def address(url: str, region: str, key: str) -> dict[str, str]:
    """Return the keyword arguments for `boto3.client`."""
    return {
        "endpoint_url": url,
        "region_name": region,
        "aws_access_key_id": key,
        "aws_secret_access_key": DUMMY,
        "aws_session_token": DUMMY,
    }


def _environment(address: dict[str, str]) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": address["endpoint_url"],
        "AWS_REGION": address["region_name"],
        "AWS_DEFAULT_REGION": address["region_name"],
        "AWS_ACCESS_KEY_ID": address["aws_access_key_id"],
        "AWS_SECRET_ACCESS_KEY": DUMMY,
        "AWS_SESSION_TOKEN": DUMMY,
    }
