"""The little of GitHub's REST API that a comment takes."""

import json
import time
from collections.abc import Iterator
from functools import cached_property
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

SECONDS = 20
MOST_PAGES = 100


class _NoRedirects(HTTPRedirectHandler):
    """urllib would take the token along to the new host."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class GitHub:
    def __init__(self, url: str, token: str) -> None:
        self._url = url.rstrip("/")
        self._headers = {
            "Authorization": f"Bearer {token.strip()}",
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "User-Agent": "goldgate",
        }

    def send(self, method: str, path: str, body: object = None) -> tuple[Any, bool]:
        """The reply, and whether a page follows it. What is safe to repeat is tried twice."""
        data = None if body is None else json.dumps(body).encode()
        request = Request(self._url + path, data, self._headers, method=method)
        try:
            return _exchange(request)
        except (OSError, HTTPException) as error:
            if method == "POST" or (isinstance(error, HTTPError) and error.code < 500):
                raise
        time.sleep(1)
        return _exchange(request)

    def pages(self, path: str) -> Iterator[Any]:
        for page in range(1, MOST_PAGES + 1):
            items, more = self.send("GET", f"{path}?per_page=100&page={page}")
            yield from items
            if not more:
                return

    def is_self(self, user: Any) -> bool:
        """Whether this author, who is null once deleted, is the token's owner."""
        if not user:
            return False
        return bool(user["login"] == self._login if self._login else user["type"] == "Bot")

    @cached_property
    def _login(self) -> str:
        """Empty for the token of a job or an app, which may not ask, and writes as a bot."""
        try:
            return str(self.send("GET", "/user")[0]["login"])
        except HTTPError as error:
            if error.code not in (403, 404):
                raise
            return ""


def _exchange(request: Request) -> tuple[Any, bool]:
    with build_opener(_NoRedirects).open(request, timeout=SECONDS) as reply:
        return json.load(reply), 'rel="next"' in reply.headers.get("Link", "")
