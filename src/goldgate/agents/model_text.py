"""Between a suite and a model: its prompt, an input as messages, and a reply as an answer."""

import re
from pathlib import Path
from typing import Any

from goldgate.agents.replies import parse_reply
from goldgate.core.values import as_text, encode, json_in_text
from goldgate.files.text import read_text
from goldgate.records.errors import BadInput
from goldgate.records.events import TURN_KEYS

Messages = list[dict[str, Any]]

# What looks like a path must be one: a mistyped name would otherwise be sent as the prompt.
_PATH = re.compile(r"\S+\.[A-Za-z][A-Za-z0-9]{0,7}|\S*/\S+")


def prompt_file(prompt: str, root: Path) -> Path | None:
    """None for a prompt that is text."""
    try:
        found = "\n" not in prompt and (root / prompt).is_file()
    except OSError:  # too long for a name
        found = False
    return root / prompt if found or _PATH.fullmatch(prompt) else None


def read_prompt(file: Path) -> str:
    try:
        text = read_text(file).strip()
    except BadInput as error:
        remedy = "Name a text file, relative to the suite, or write the prompt itself."
        raise BadInput(f"cannot read the prompt {file}: {error.cause}", remedy=remedy) from None
    if not text:
        raise BadInput(f"the prompt {file} is empty", remedy="Write the instructions in it.")
    return text


def messages_of(given: Any) -> Messages:
    """Chat messages are sent as they are, text as the user's message, and all else as JSON."""
    listed = (
        given["messages"] if isinstance(given, dict) and given.keys() == {"messages"} else given
    )
    if isinstance(listed, list) and listed and all(map(_is_message, listed)):
        return [dict(message) for message in listed]
    text = str(as_text(given))
    return [{"role": "user", "content": text}]


def _is_message(value: Any) -> bool:
    roles = ("system", "user", "assistant", "tool")
    return (
        isinstance(value, dict)
        and value.get("role") in roles
        and ("content" in value or "tool_calls" in value)
    )


def background_of(turn: dict[str, Any]) -> str:
    """What a conversation's input holds beside the messages."""
    known = {key: value for key, value in turn.items() if key not in TURN_KEYS}
    return f"Context: {encode(known).decode()}" if known else ""


def answer_of(reply: str) -> Any:
    """JSON where it is JSON, fenced or not. 1.10 stays text, since 1.1 is another answer."""
    text = reply.strip()
    value = parse_reply(json_in_text(text))
    if isinstance(value, dict | list):
        return value
    exact = value is not None and not isinstance(value, str) and encode(value).decode() == text
    return value if exact else text
