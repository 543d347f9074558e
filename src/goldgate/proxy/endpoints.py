"""Says what a request to a vendor's server is for, by its method and path."""

import re
from typing import Literal, NamedTuple

from goldgate.tracing.dialects import Api

# Gateways and Azure put their own segments first, so a path is known by its end.
_APIS: dict[Api, re.Pattern[str]] = {
    "chat": re.compile(r"/chat/completions$"),
    "responses": re.compile(r"/responses$"),
    "messages": re.compile(r"/v1/messages$"),
    "gemini": re.compile(r"/(?P<model>[^/]+):(streamG|g)enerateContent$"),
}
_STORED_RESPONSE = re.compile(r"/responses/(?P<id>[^/]+)(?P<cancel>/cancel)?$")
_FREE = re.compile(
    r"/(count_tokens|input_tokens|cancel|moderations|files|uploads|vector_stores|conversations)\b"
    r"|:(countTokens|cancel)$"
)
_WITHOUT_TOOLS = re.compile(
    r"/(embeddings|completions|rerank|responses/compact|cachedContents|(audio|images)/\w+|videos)$"
    r"|:(embedContent|batchEmbedContents|predict|predictLongRunning)$"
)
# What is made here lasts and changes, so a recorded reply would name an earlier trial's.
_STATE = re.compile(r"/(conversations|files|uploads|vector_stores|cachedContents)(/|$)")
_VERSION = re.compile(r"^(/openai)?(/v\d\w*)?(?=/)")
_ID = re.compile(r"(?<=/)[^/:]*[\dA-Z][^/:]*")


class Endpoint(NamedTuple):
    """What a request does. A `call` may be charged for; a `fetch` gets an earlier one's reply."""

    kind: Literal["call", "fetch", "free"]
    api: Api | None = None
    model: str | None = None  # where the path names it
    response_id: str | None = None  # of a fetch
    unknown_type: str | None = None  # the path, if we cannot tell what a model does there


def find_endpoint(method: str, path: str) -> Endpoint:
    """Return what the request does."""
    path = "/" + "/".join(filter(None, path.split("/")))
    stored = _STORED_RESPONSE.search(path)
    if stored and method == ("POST" if stored["cancel"] else "GET"):
        return Endpoint("fetch", "responses", response_id=stored["id"])
    if method != "POST":
        return Endpoint("free")
    for api, pattern in _APIS.items():
        if found := pattern.search(path):
            return Endpoint("call", api, found.groupdict().get("model"))
    if _WITHOUT_TOOLS.search(path):
        return Endpoint("call")
    if _FREE.search(path):
        return Endpoint("free")
    # Without its ids the name is the same in every trial, so that a suite can call it harmless.
    return Endpoint("call", unknown_type=_ID.sub("*", _VERSION.sub("", path))[:200])


def is_replayable(endpoint: Endpoint, path: str) -> bool:
    """Return whether a recorded reply is as good as a new one."""
    return bool(endpoint.api) or not (endpoint.unknown_type or _STATE.search(f"/{path}"))


def add_version(path: str) -> str:
    """Return a path of Anthropic's with its `v1/`, which some clients expect in the address."""
    path = re.sub(r"^/*(v1/)+", "v1/", path)
    return f"v1/{path}" if re.match(r"(messages|models|files|skills)\b", path) else path
