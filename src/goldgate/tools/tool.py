"""One tool, with every key that fits its name laid together."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from goldgate.core.values import UntypedText, json_equal
from goldgate.records.tools import Answer, Fault, ToolSettings
from goldgate.records.trace import Level
from goldgate.tools.declared import is_live

if TYPE_CHECKING:
    from goldgate.tools.cassette import Cassette
    from goldgate.tools.functions import ToolFunction
    from goldgate.tools.remote import Remote

_TOLD = {
    "error": "the service failed",
    "timeout": "the call timed out",
    "rate_limit": "too many requests; try again later",
    "lost_reply": "the connection closed before the reply arrived",
}


@dataclass(slots=True)
class Tool:
    name: str
    settings: ToolSettings
    risk: str
    needs_approval: bool
    function: "ToolFunction | None" = None
    remote: "Remote | None" = None
    cassette: "Cassette | None" = None  # set only where it is replayed
    by_glob: bool = False  # only its MCP server can say whether it exists

    def level(self, sandbox_levels: dict[str, str], *, agents_own: bool = False) -> Level:
        """What its function or MCP server works on."""
        if is_live(self.settings, agents_own=agents_own):
            return "live"
        return cast(Level, sandbox_levels.get(self.settings.sandbox or "", "mock"))

    def fault_at(self, number: int) -> Fault | None:
        for fault in self.settings.faults:
            if fault.calls == "all" or number in fault.calls:
                return fault
        return None

    def answer_for(self, args: dict[str, Any]) -> Answer | None:
        for answer in self.settings.when:
            if all(key in args and _fits(value, args[key]) for key, value in answer.args.items()):
                return answer
        return None

    def describe(self, listed: dict[str, Any]) -> dict[str, Any]:
        """`listed` is what its MCP server says of it, or said when it was recorded."""
        settings = self.settings
        description, parameters = listed.get("description"), listed.get("parameters")
        if self.function:
            description, parameters = self.function.description, self.function.schema()
        return {
            "name": self.name,
            "description": settings.description or description or "",
            "parameters": {"type": "object"} | (settings.parameters or parameters or {}),
            "risk": self.risk,
        }


def told_of(fault: Fault) -> str:
    return fault.message or _TOLD[fault.kind]


def _fits(expected: Any, got: Any) -> bool:
    # An unquoted 20.50 reaches a worker as plain text, and still means the number.
    if (
        type(expected) is str
        and type(got) is not str
        and str(UntypedText(expected).typed()) != expected
    ):
        expected = UntypedText(expected)
    return json_equal(expected, got)
