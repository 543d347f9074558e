"""Who may talk to the server, from where, and how much they may send."""

import hmac
import ipaddress
import zlib
from collections.abc import Collection
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL

LARGEST_BODY = 64 * 2**20  # after decompression
LARGEST_FORM = 2**20
_READS = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, our own forms would send Origin: null
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host.lower() == "localhost" if address is None else address.is_loopback


def guard(token: str | None, hosts: Collection[str]) -> Middleware:
    """Return the middleware that checks each request's host, origin and token.

    `hosts` are the names that the server goes by, beside loopback's.
    """
    names = {host.lower() for host in hosts}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_our_host(request, names, any_address=bool(token)):
            raise web.HTTPForbidden(
                text="This server does not go by that name. Start it with --allow-host NAME."
            )
        if request.method not in _READS and _is_cross_site(request):
            raise web.HTTPForbidden(text="Another site may not write here.")
        if token:
            if request.method in _READS and _secrets_match(request.query.get("token", ""), token):
                return _sign_in(request, token)
            _require_token(request, token)
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers["Server"] = "goldgate"


async def read_body(request: web.Request, limit: int = LARGEST_BODY) -> bytes:
    """Return the body, decompressed. It is refused as soon as it passes the limit."""
    coding = request.headers.get("Content-Encoding", "identity").strip().lower()
    if coding not in ("identity", "gzip", "deflate"):
        raise web.HTTPUnsupportedMediaType(text="Send the body plain, or as gzip or deflate.")
    _check_size(request.content_length or 0, limit)
    sent = bytearray()
    async for chunk in request.content.iter_any():
        sent += chunk
        _check_size(len(sent), limit)
    return bytes(sent) if coding == "identity" else _decompress(bytes(sent), limit)


async def read_form(request: web.Request) -> dict[str, str]:
    text = (await read_body(request, LARGEST_FORM)).decode(errors="replace")
    return dict(parse_qsl(text, keep_blank_values=True))


def _decompress(packed: bytes, limit: int) -> bytes:
    body = bytearray()
    for _ in range(64):  # gzip files may be joined end to end
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either header
        try:
            body += stream.decompress(packed, limit + 1 - len(body))
        except zlib.error:
            break
        _check_size(len(body), limit)
        if not stream.eof:
            break
        if not (packed := stream.unused_data):
            return bytes(body)
    raise web.HTTPBadRequest(text="The compressed body is damaged, cut short or in too many parts.")


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        text = f"The body is over {limit:,} bytes, uncompressed. Send it in smaller parts."
        raise web.HTTPRequestEntityTooLarge(limit, size, text=text)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_our_host(request: web.Request, names: set[str], *, any_address: bool) -> bool:
    """Return whether the request names this server.

    Another site's page could reach us by pointing a name of its own at our address.
    """
    header = request.headers.get("Host", "")
    try:
        host = URL(f"http://{header}").host or ""
    except ValueError:
        return False
    if any(sign in header for sign in "@/\\?#"):
        return False
    return is_loopback(host) or host in names or (any_address and _address(host) is not None)


def _is_cross_site(request: web.Request) -> bool:
    """Return whether a browser says that another site sent the request.

    Other clients say nothing of it, and carry nobody's cookie.
    """
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        return True
    origin = request.headers.get("Origin")
    ours = (f"{scheme}://{request.host}".lower() for scheme in ("http", "https"))
    return origin is not None and origin.lower() not in ours


def _secrets_match(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _cookie(token: str) -> tuple[str, str]:
    """Return the name and value of the token's cookie, which do not reveal the token.

    Cookies are shared between ports, so each token has its own.
    """
    name, value = (hmac.digest(token.encode(), part, "sha256").hex() for part in (b"n", b"v"))
    return f"goldgate-{name[:8]}", value


def _require_token(request: web.Request, token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    name, value = _cookie(token)
    by_header = scheme.lower() == "bearer" and _secrets_match(given.strip(), token)
    if not (by_header or _secrets_match(request.cookies.get(name, ""), value)):
        raise web.HTTPUnauthorized(
            text="This server needs its token. Send it as 'Authorization: Bearer TOKEN', "
            "or open /?token=TOKEN once.",
            headers={"WWW-Authenticate": "Bearer"},
        )


def _sign_in(request: web.Request, token: str) -> web.Response:
    """Set the cookie, and redirect so that the token leaves the address bar."""
    query = [(key, value) for key, value in request.query.items() if key != "token"]
    onward = URL.build(path="/" + request.path.lstrip("/\\"), query=query)  # never //elsewhere
    response = web.Response(status=303, headers={"Location": str(onward)})
    response.set_cookie(*_cookie(token), httponly=True, samesite="Strict")
    return response
