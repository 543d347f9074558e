"""A trial's tools as plain JSON over HTTP."""

import contextlib
import math
from typing import Any

import msgspec
from aiohttp import web

from goldgate.core.limits import RECORD_SIZE
from goldgate.core.loop_thread import in_thread
from goldgate.core.values import encode, to_json
from goldgate.records.errors import ToolError
from goldgate.tools.access import Access

STATUSES = {
    "bad_arguments": 400,
    "unauthorized": 401,
    "denied": 403,
    "refused": 403,
    "wrong_token": 403,
    "foreign": 403,
    "unknown_tool": 404,
    "not_found": 404,
    "wrong_method": 405,
    "closed": 410,
    "too_large": 413,
    "rate_limit": 429,
    "unavailable": 503,
    "timeout": 504,
}


async def serve_tools(request: web.Request, access: Access) -> web.Response:
    tool = request.match_info["rest"]
    try:
        if request.method == "POST" and tool:
            return _json(await _call(request, access, tool))
        if request.method == "POST":
            return await _plan(request, access)
        if access.ended:
            return failure("closed", "this trial has ended")
        if request.method == "GET" and not tool:
            return _json(await in_thread(access.gateway.describe))  # it may ask an MCP server
    except ToolError as error:
        return failure(error.kind, str(error), error.retry_after)
    response = failure("wrong_method", "GET lists the tools; POST to /NAME after it calls one")
    response.headers["Allow"] = "POST" if tool else "GET, POST"
    return response


async def _call(request: web.Request, access: Access, tool: str) -> Any:
    args = parse(await read_body(request, access, tool))
    return await access.gateway.acall(tool, args, note=request.query.get("note"))


async def _plan(request: web.Request, access: Access) -> web.Response:
    body = parse(await read_body(request, access, None))
    if not isinstance(body, dict) or body.keys() != {"plan"}:
        return failure("bad_arguments", 'post {"plan": ...} here, or arguments to /NAME after it')
    access.gateway.plan(body["plan"])
    return _json(None)


async def read_body(request: web.Request, access: Access, tool: str | None) -> bytes:
    """Raises `ToolError` for a body that cannot be had. A call was attempted all the same."""
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        too_large = RECORD_SIZE.exceeded("the request")
        error = ToolError(f"{too_large.cause}. {too_large.remedy}", kind="too_large")
    except (ConnectionError, web.RequestPayloadError):
        error = ToolError("the request's body did not arrive whole", kind="bad_arguments")
    if tool:
        await record_unreadable(access, tool, f"({error})")
    raise error


async def record_unreadable(access: Access, tool: str, text: str) -> None:
    with contextlib.suppress(ToolError):
        await access.gateway.acall(tool, text)


def parse(body: bytes) -> Any:
    """The JSON value, else the text, which the gateway takes for bad arguments."""
    try:
        return to_json(msgspec.json.decode(body)) if body.strip() else {}
    except (ValueError, RecursionError, msgspec.DecodeError):
        return body.decode(errors="replace")


def problem(kind: str, message: str, retry_after: float | None = None) -> dict[str, Any]:
    wait = {} if retry_after is None else {"retry_after": retry_after}
    return {"error": message, "kind": kind} | wait


def failure(kind: str, message: str, retry_after: float | None = None) -> web.Response:
    response = _json(problem(kind, message, retry_after), STATUSES.get(kind, 500))
    if kind == "rate_limit" or retry_after is not None:
        response.headers["Retry-After"] = str(1 if retry_after is None else math.ceil(retry_after))
    return response


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")
