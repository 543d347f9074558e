"""Takes secrets out of what a cassette keeps."""

import re
from functools import lru_cache
from typing import Any

from goldgate.records.secrets import MARK, redact

HIDDEN = "[secret: removed]"
_SECRET_KEY = re.compile(
    r"(authorization|password|passwd|passphrase|secret|token|cookie|credentials?"
    r"|(api|secret|private|access)key)$"
)
_PAGING = re.compile(r"(page|next|continuation|pagination)token$")
_SHORTEST = 6  # a shorter value would be found all over ordinary text


@lru_cache(maxsize=4096)
def _is_secret_key(key: str) -> bool:
    letters = re.sub("[^a-z]", "", key.lower())
    return bool(_SECRET_KEY.search(letters)) and not _PAGING.search(letters)


class Scrubber:
    """What it once saw under a key such as `password`, it removes wherever it meets it."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def learn(self, value: Any, secret: bool = False) -> None:
        if isinstance(value, dict):
            for key, item in value.items():
                self.learn(item, _is_secret_key(key))
        elif isinstance(value, list):
            for item in value:
                self.learn(item, secret)
        elif secret and isinstance(value, str) and not MARK.search(value):
            parts = (value, value.removeprefix("Bearer ").removeprefix("Basic "))
            self._seen.update(part for part in parts if len(part) >= _SHORTEST)

    def scrub(self, value: Any, secret: bool = False) -> Any:
        """Every secret leaves the same mark, so a call replays whichever key CI has."""
        if isinstance(value, dict):
            return {
                self.scrub(key): self.scrub(item, secret or _is_secret_key(key))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.scrub(item, secret) for item in value]
        if secret and value is not None and type(value) is not bool:
            return HIDDEN
        if not isinstance(value, str):
            return value
        for known in sorted((s for s in self._seen if s in value), key=len, reverse=True):
            value = value.replace(known, HIDDEN)
        return MARK.sub(HIDDEN, redact(value))
