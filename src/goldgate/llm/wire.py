"""What differs between the vendors' protocols, and the parts that both translations use."""

import re
from collections.abc import Set
from typing import Any, Protocol

from goldgate.core.values import as_text, digest
from goldgate.records.models import ModelSettings, Prompt, Reply

Json = dict[str, Any]
BLOCKS = "anthropic_content"  # in a message: its blocks as they came, if some hold thinking


class Wire(Protocol):
    """Implemented by a module."""

    PATH: str
    # What a server may not know, and how its complaint would name it.
    OPTIONAL: dict[str, str]

    def request(
        self, name: str, settings: ModelSettings, prompt: Prompt, without: Set[str]
    ) -> Json: ...

    def reply(self, body: Any, prompt: Prompt) -> Reply:
        """Raises one of MALFORMED if the body is not a reply."""


MALFORMED = (LookupError, TypeError, AttributeError, ValueError, RecursionError)


def allowed_name(name: str) -> str:
    """The name itself if both vendors take it, else a likeness that no other name has."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and 0 < len(name) <= 64:
        return name
    return f"{plain[:57]}_{digest(name.encode())[:6]}"


def real_name(name: str, prompt: Prompt) -> str:
    names = (tool["name"] for tool in prompt.tools)
    return next((real for real in names if allowed_name(real) == name), name)


def parameters_of(tool: Json) -> Json:
    return {"type": "object", "properties": {}, **(tool.get("parameters") or {})}


def text_of(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(p, dict) and "type" in p for p in content):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content if isinstance(content, str) else "" if content is None else as_text(content)


def schema_in_words(prompt: Prompt) -> list[Json]:
    """The messages, asking for what the server cannot enforce."""
    wish = f"Reply with JSON alone, following this schema: {as_text(prompt.schema)}"
    messages = prompt.messages
    if messages and messages[0].get("role") == "system":
        wish, messages = f"{text_of(messages[0].get('content'))}\n\n{wish}", messages[1:]
    return [{"role": "system", "content": wish}, *messages]
