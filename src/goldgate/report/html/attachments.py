"""How a page shows attached files. Only pictures and sound of known types reach the browser as
what they are. Text is shown as text, and all else can only be downloaded."""

from typing import NamedTuple

from goldgate.core.text import shorten
from goldgate.files.attachments import BINARY, HASH, PICTURES, Attachment, list_attached, name_of
from goldgate.records.case import Case
from goldgate.store.attachments import read_stored
from goldgate.store.database import Database

_SOUNDS = ("audio/mpeg", "audio/wav", "audio/ogg", "audio/x-flac", "audio/mp4")
_LONGEST_TEXT = 20_000


class ShownFile(NamedTuple):
    name: str
    sha256: str
    size: int
    media_type: str  # as it is served
    text: str | None
    address: str | None  # None in a report, whose script supplies the content


def served_type(content: bytes) -> str:
    kind = Attachment("", content).media_type
    return kind if kind in (*PICTURES, *_SOUNDS) else BINARY


class ShownFiles:
    """Describes the stored files of cases, reading each once. `home` is where they are served."""

    def __init__(self, database: Database, home: str | None = None) -> None:
        self._database, self._home = database, home
        self.seen: dict[str, ShownFile] = {}

    def list_for(self, case: Case) -> list[ShownFile]:
        files = list_attached(case)
        for sha256 in (file[HASH] for file in files):
            if sha256 in self.seen or (content := read_stored(self._database, sha256)) is None:
                continue
            text = Attachment("", content).text
            self.seen[sha256] = ShownFile(
                "",
                sha256,
                len(content),
                served_type(content),
                text and shorten(text, _LONGEST_TEXT),
                self._home and f"{self._home}/{sha256}",
            )
        return [self.seen[f[HASH]]._replace(name=name_of(f)) for f in files if f[HASH] in self.seen]

    def embed(self, room: int) -> dict[str, str]:
        """Return data URLs by hash, for as many of the files seen as fit in `room` bytes."""
        urls = {}
        for sha256, file in self.seen.items():
            if file.size <= room:
                room -= file.size
                content = Attachment("", read_stored(self._database, sha256) or b"")
                urls[sha256] = f"data:{file.media_type};base64,{content.base64}"
        return urls
