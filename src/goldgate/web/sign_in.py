"""Asks for the server's token: in a header from a program, and on a page from a person."""

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from goldgate.web.guard import READS, TOKEN_FIELD, go_on, is_browser, read_form, set_cookie
from goldgate.web.site import page

_CHALLENGE = {"WWW-Authenticate": "Bearer"}


def require_token(token: str) -> Middleware:
    """Return the middleware that signs people in and out, and refuses whoever lacks the token."""
    # Neither reveals the token. Cookies are shared between ports, so each token has its own.
    name, value = (hmac.digest(token.encode(), part, "sha256").hex() for part in (b"n", b"v"))
    name = f"goldgate-{name[:8]}"

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        match request.method, request.path:
            case "POST", "/sign-out":
                response = go_on("/")
                response.del_cookie(name)
                return response
            case "POST", "/sign-in":
                form = await read_form(request, with_token=True)
                onward = request.query.get("next", "/")
                if not _secrets_match(form.pop(TOKEN_FIELD, "").strip(), token):
                    return _show_sign_in(request, onward, form, wrong=True)
                return set_cookie(request, go_on(onward, resend=bool(form)), name, value)
        query = [(key, text) for key, text in request.query.items() if key != "token"]
        onward = str(request.rel_url.with_query(query))
        if request.method in READS and _secrets_match(request.query.get("token", ""), token):
            return set_cookie(request, go_on(onward), name, value)  # off the address bar
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if (
            (scheme.lower() == "bearer" and _secrets_match(given.strip(), token))
            or _secrets_match(request.cookies.get(name, ""), value)
            or request.match_info.route.name == "static"  # the sign-in page's own style
        ):
            return await handler(request)
        if is_browser(request):
            form = await read_form(request)
            return _show_sign_in(request, onward, form, wrong="token" in request.query)
        text = "This server needs its token. Send it as 'Authorization: Bearer TOKEN'."
        raise web.HTTPUnauthorized(text=text, headers=_CHALLENGE)

    return check


def _secrets_match(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _show_sign_in(
    request: web.Request, onward: str, form: dict[str, str], *, wrong: bool
) -> web.Response:
    """Return the sign-in page, which tells a stranger nothing of the suite."""
    values = {"onward": onward, "form": form, "wrong": wrong, "field": TOKEN_FIELD}
    response = page(request, "sign_in.html", 401, suite="", sections=(), sign_out=False, **values)
    response.headers.update(_CHALLENGE)
    return response
