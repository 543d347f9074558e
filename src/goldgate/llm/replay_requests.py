"""Says when two requests to a model are the same: all that can change the reply is in the key."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from goldgate.core.secrets import is_secret, rate_secrecy
from goldgate.core.values import digest, encode
from goldgate.files.attachments import COPIES
from goldgate.llm.replay_secrets import Secrets, hide, is_like_key, list_secrets, map_texts

FIELD = "field:"  # starts an entry of `replay.ignore` that names a key or a header
IGNORED = "[ignored]"

# These say who asks, with which library and in which trace. Any other header may change a reply.
_BYSTANDERS = re.compile(
    r"accept(-\w+)?|content-type|user-agent|date|sec-fetch-\w+|openai-(organization|project)"
    r"|x-stainless-.*|x-goog-(api-client|user-project)|x-ms-useragent|x-server-timeout"
    r"|x-(.+-)?(request|correlation|trace)-id|x-(datadog|b3)-.*|b3|trace(parent|state)"
    r"|baggage|sentry-trace|x-cloud-trace-context"
)
_PUBLIC_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
_ENCODED_FILE = re.compile(r"(data:[\w/+.;=-]{,100},)?[\w+/=-]{4096,}", re.ASCII)


class Request(NamedTuple):
    """A request, as a recording has it but with its secrets still in it."""

    key: str
    parts: dict[str, Any]
    secrets: Secrets


def describe_request(
    url: str,
    body: Any,
    *,
    method: str = "POST",
    headers: Iterable[tuple[str, str]] = (),
    api: str | None = "chat",
) -> dict[str, Any]:
    """Return the parts of a request that can change its reply. `api` is the body's dialect."""
    address = urlsplit(url)
    kept: dict[str, str] = {}
    for name, value in ((name.lower(), value) for name, value in headers):
        if not (_BYSTANDERS.fullmatch(name) or _names_key(name)):
            # A header that we do not know may be a credential all the same.
            shown = value if name in _PUBLIC_HEADERS else digest(value.encode(errors="replace"))
            kept[name] = f"{kept[name]},{shown}" if name in kept else shown
    return {
        "api": api,
        "server": address.netloc.rpartition("@")[2],
        "path": f"{method} {address.path}",
        "query": sorted([*pair] for pair in parse_qsl(address.query) if not _names_key(pair[0])),
        "headers": kept,
        "body": body,
    }


def make_request(parts: dict[str, Any], ignore: Sequence[str]) -> Request:
    """Return the request with its key, which is the same whichever credentials it holds."""
    try:
        parts = _normalize(parts, "")
    except RecursionError:
        parts = parts | {"body": digest(encode(parts["body"]))}
    varying = set(_compile_copies().findall(encode(parts["body"]).decode()))
    for entry in ignore:
        if entry.startswith(FIELD):
            _drop_field(parts, entry.removeprefix(FIELD).strip())
        else:
            parts["body"] = _ignore_text(parts["body"], re.compile(entry), varying)
    secrets = list_secrets(parts)
    secrets.keys.update(varying)
    same = map_texts(parts, hide(secrets.keys, lambda value: IGNORED)) if secrets.keys else parts
    # A variable such as MODEL_KEY makes a secret of what is asked, and that must still count.
    asked = name_model(parts), parts["server"], parts["path"]
    return Request(hashlib.sha256(encode([asked, same])).hexdigest()[:32], parts, secrets)


def name_model(parts: dict[str, Any]) -> str:
    """Return the model that a request asks for, or else its path, where Gemini's is named."""
    body = parts["body"]
    return str((isinstance(body, dict) and body.get("model")) or parts["path"].partition(" ")[2])


@cache
def _compile_copies() -> re.Pattern[str]:
    """Return a pattern for the folder of a trial's attached files, which is new in each trial."""
    import tempfile

    return re.compile(
        re.escape(os.path.join(os.path.realpath(tempfile.gettempdir()), COPIES)) + r"\w+"
    )


def _names_key(name: str) -> bool:
    return bool(rate_secrecy(name, variable=True)) or "idempotency" in name


def _normalize(value: Any, name: str) -> Any:
    """Return a copy in which equal values are written alike, and a file is only its hash."""
    if isinstance(value, dict):
        # A model fills in a schema's properties in their order.
        keys = value if name == "properties" else sorted(value)
        return {key: _normalize(value[key], key) for key in keys}
    if isinstance(value, list | tuple):
        return [_normalize(item, name) for item in value]
    if isinstance(value, str):
        is_file = len(value) > 4096 and _ENCODED_FILE.fullmatch(value)
        return f"[file {digest(value.encode())}]" if is_file else value
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if is_secret(name, value) else value  # a PIN is then masked like any text


def _drop_field(parts: dict[str, Any], name: str) -> None:
    parts["headers"].pop(name.lower(), None)
    *outer, last = name.split(".")
    holder = parts["body"]
    for key in outer:
        holder = holder.get(key) if isinstance(holder, dict) else None
    if isinstance(holder, dict):
        holder.pop(last, None)


def _ignore_text(body: Any, pattern: re.Pattern[str], varying: set[str]) -> Any:
    """Return the body without what the pattern, or its first group, matches.

    An id is added to `varying` instead, since a reply may echo it and must then have the new one.
    """
    group = min(pattern.groups, 1)

    def replace(found: re.Match[str]) -> str:
        if not found[group]:
            return found[0]
        if is_like_key(found[group]):
            varying.add(found[group])
            return found[0]
        start, end = found.span(group)
        return found.string[found.start() : start] + IGNORED + found.string[end : found.end()]

    return map_texts(body, lambda text: pattern.sub(replace, text))
