"""Attached files in an HTTP agent's request: as base64, as parts of a form, or as its body."""

from pathlib import Path
from typing import Any

from aiohttp import FormData, Payload

from goldgate.core.values import as_text
from goldgate.files.attachments import Attachment, map_attached, may_attach, read_attached


class EncodedFile(str):
    """A file's content in base64."""

    file: Attachment

    def get(self, key: str) -> str | None:
        """Return what a placeholder such as {{input.scan.name}} stands for. JMESPath calls it."""
        attribute = {"name": "name", "type": "media_type", "url": "url", "text": "text"}.get(key)
        return getattr(self.file, attribute) if attribute else None


def encode_files(given: Any, root: Path) -> Any:
    """Return the input with an `EncodedFile` for each attached file."""

    def encode(reference: dict[str, str]) -> EncodedFile:
        file = read_attached(reference, root)
        encoded = EncodedFile(file.base64)
        encoded.file = file
        return encoded

    return map_attached(given, encode) if may_attach(given) else given


def make_form(fields: dict[str, Any]) -> Payload:
    """Return a multipart form. A list of files is several parts of one name."""
    form = FormData(default_to_multipart=True)
    for name, value in fields.items():
        has_files = isinstance(value, list) and any(isinstance(v, EncodedFile) for v in value)
        for item in value if has_files else [value]:
            if isinstance(item, EncodedFile):
                file = item.file
                form.add_field(name, file.content, filename=file.name, content_type=file.media_type)
            else:
                form.add_field(name, as_text(item))
    return form()
