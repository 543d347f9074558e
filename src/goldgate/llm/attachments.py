"""Puts attached files into chat messages, which each protocol turns into its vendor's form."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from goldgate.core.values import as_text
from goldgate.files.attachments import (
    PICTURES,
    Attachment,
    Reference,
    is_attached,
    list_attached,
    map_attached,
    name_of,
    read_attached,
)
from goldgate.records.errors import BadInput
from goldgate.records.messages import Message

PDF = "application/pdf"
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}


def name_files(value: Any) -> Any:
    """Return the value with a few words in place of each attached file."""
    return map_attached(value, lambda file: f"[attached file: {name_of(file)}]")


def make_content(value: Any) -> str | list[Any]:
    """Return a value as a message's content: its text, and then the files that it attaches."""
    text, files = str(as_text(name_files(value))), list_attached(value)
    return make_parts([{"type": "text", "text": text}, *files]) if files else text


def make_parts(content: Any) -> Any:
    """Return a message's content with a type on each file, as every part of a message has."""
    if isinstance(content, list):
        return [{"type": "file", **part} if is_attached(part) else part for part in content]
    return make_content(content) if list_attached(content) else content


def inline_files(
    messages: list[Message], root: Path, mask: Callable[[str], str] = str
) -> list[Message]:
    """Return the messages with their files' content, of which text goes through `mask`."""

    def inline(part: Any) -> Any:
        if is_attached(part):
            return _to_part(read_attached(part, root), mask)
        return map_attached(part, lambda file: read_attached(file, root).url)  # as in `image_url`

    return [
        message | {"content": list(map(inline, message["content"]))}
        if list_attached(message.get("content"))
        else message
        for message in messages
    ]


def has_audio(messages: list[Message]) -> bool:
    parts = (p for m in messages if isinstance(m.get("content"), list) for p in m["content"])
    return any(isinstance(part, dict) and part.get("type") == "input_audio" for part in parts)


def check_readable(model: str, reference: Reference, root: Path, remedy: str) -> None:
    """Raise `BadInput` if the model's vendor has no form for the file."""
    file = read_attached(reference, root)
    kind = file.media_type
    if file.text is not None or kind in (*PICTURES, PDF):
        return
    if model.startswith("anthropic/") or (
        kind not in _AUDIO_FORMATS and kind.startswith(("image/", "audio/", "video/"))
    ):
        raise BadInput(f"{model} cannot be sent {file.name}, which is {kind}", remedy=remedy)


def _to_part(file: Attachment, mask: Callable[[str], str]) -> dict[str, Any]:
    if (text := file.text) is not None:
        return {"type": "text", "text": f"[attached file: {file.name}]\n{mask(text)}"}
    if (kind := file.media_type) in PICTURES:
        return {"type": "image_url", "image_url": {"url": file.url}}
    if kind in _AUDIO_FORMATS:
        audio = {"data": file.base64, "format": _AUDIO_FORMATS[kind]}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "file", "file": {"filename": file.name, "file_data": file.url}}
