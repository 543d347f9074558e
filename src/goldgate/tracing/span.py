"""An OpenTelemetry span as it is stored, whichever encoding it came in."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

from goldgate.core.limits import NESTING
from goldgate.files.json_text import too_deep

Kind = Literal["agent", "model", "tool"]

VERSION = 1
_HIDDEN = "__REDACTED__"
_OPERATIONS: dict[str, Kind] = {
    "chat": "model",
    "generate_content": "model",
    "text_completion": "model",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "execute_tool": "tool",
}
_OPENINFERENCE: dict[str, Kind] = {
    "LLM": "model",
    "AGENT": "agent",
    "CHAIN": "agent",
    "TOOL": "tool",
}
# For spans that name no operation.
_TELLTALES: dict[str, Kind] = {
    "gen_ai.tool.name": "tool",
    "gen_ai.agent.name": "agent",
    "gen_ai.request.model": "model",
    "gen_ai.input.messages": "model",
    "gen_ai.output.messages": "model",
}


class Span(msgspec.Struct, omit_defaults=True, kw_only=True):
    version: int
    id: str
    parent: str | None = None
    name: str = ""
    start: int  # nanoseconds since 1970
    end: int = 0
    error: str | None = None
    attributes: dict[str, Any] = {}

    @property
    def kind(self) -> Kind | None:
        if named := self.text("openinference.span.kind"):
            return _OPENINFERENCE.get(named.upper())
        if named := self.text("gen_ai.operation.name"):
            return _OPERATIONS.get(named)
        return next((kind for key, kind in _TELLTALES.items() if key in self.attributes), None)

    @property
    def seconds(self) -> float | None:
        return (self.end - self.start) / 1e9 if self.end >= self.start else None

    def get(self, *keys: str) -> Any:
        """The first of these attributes that was captured, else None."""
        return first(self.attributes.get, *keys)

    def text(self, *keys: str) -> str | None:
        value = self.get(*keys)
        return str(value) if type(value) in (str, int) and value != "" else None


def first(get: Callable[[str], Any], *keys: str) -> Any:
    return next((v for v in map(get, keys) if v is not None and v != _HIDDEN), None)


def parsed(value: Any) -> Any:
    """Attributes hold lists and mappings as JSON text. Any other text stays as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[")):
        return value
    try:
        structure = msgspec.json.decode(value)
    except (msgspec.DecodeError, RecursionError):
        return value
    return value if too_deep(value, structure, NESTING.value // 2) else structure
