"""Why a request failed, and what is worth doing about it."""

import re
import time
from collections.abc import Mapping
from typing import Any, Literal

from goldgate.core.secrets import redact
from goldgate.core.text import printable, shorten
from goldgate.core.values import encode
from goldgate.records.models import ModelFailed

Kind = Literal["key", "account", "refused", "rate", "timeout", "passing"]

_BILLING_CODE = re.compile(r"insufficient_quota|credit_balance|billing_|spend_limit")
_BILLING_WORDS = re.compile(r"credit balance is too low|reached your .*usage limits", re.IGNORECASE)


class NoReply(ModelFailed):
    """It may be worth asking again later."""


class Refused(ModelFailed):
    """The server will never take this request."""

    permanent = True


class Fault(Exception):
    """One failed try."""

    def __init__(
        self, kind: Kind, message: str, *, status: int | None = None, wait: float | None = None
    ) -> None:
        self.detail = redact(message)
        super().__init__(printable(shorten(" ".join(self.detail.split()), 300)))
        self.kind = kind
        self.status = status
        self.wait = wait  # seconds, if the server asked for any


def fault_of(status: int, body: Any, headers: Mapping[str, str], key: str) -> Fault:
    error = body.get("error", body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": str(error or "")}
    words = str(error.get("message") or encode(error).decode())
    if (parameter := error.get("param")) and str(parameter) not in words:
        words += f" ({parameter})"
    if key:  # servers echo it, whole or with its middle starred out
        words = re.sub(r"\S+\*{4,}\S*", "[secret: API key]", words.replace(key, "*" * 8))
        words = words.replace("*" * 8, "[secret: API key]")
    kind: Kind = "refused"
    codes = f"{error.get('type')} {error.get('code')}"
    if status == 402 or _BILLING_CODE.search(codes) or _BILLING_WORDS.search(words):
        kind = "account"
    elif status in (401, 403):
        kind = "key"
    elif status == 429:
        kind = "rate"
    elif status in (408, 409) or status >= 500:
        kind = "passing"
    return Fault(kind, f"HTTP {status}: {words}", status=status, wait=asked_wait(headers))


def asked_wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    if not value:
        return None
    from email.utils import mktime_tz, parsedate_tz

    try:
        date = parsedate_tz(value)
        return None if date is None else max(0.0, mktime_tz(date) - time.time())
    except (ValueError, OverflowError):
        return None
