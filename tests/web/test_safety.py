import asyncio
import gzip
import re
import socket
import zlib
from urllib.request import Request, urlopen

import pytest
from aiohttp import DummyCookieJar, web
from aiohttp.test_utils import TestClient, TestServer

from goldgate.records.errors import BadInput
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.web.app import make_app
from goldgate.web.guard import read_body

TOKEN = "made-up-Token-1234"


@pytest.fixture
def ask(tmp_path):
    """One request to the app, which also has a route that counts a body of up to 1,000 bytes."""

    async def count(request):
        return web.Response(text=str(len(await read_body(request, 1000))))

    async def send(method, path, token=None, **options):
        app = make_app(
            SuiteConfig({}), Store(":memory:", tmp_path), token=token, hosts=["gate.test"]
        )
        app.router.add_post("/count", count)
        async with TestClient(TestServer(app), cookie_jar=DummyCookieJar()) as client:
            response = await client.request(method, path, allow_redirects=False, **options)
            response.said = await response.text()
            return response

    return lambda *args, **options: asyncio.run(send(*args, **options))


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "[::1]:1", "127.0.0.1", "GATE.test")),
        *((host, 403) for host in ("other.test", "localhost.other.test", "a@localhost", "[")),
    ],
)
def test_only_our_own_names_are_answered(ask, host, status):
    response = ask("GET", "/", headers={"Host": host})
    assert response.status == status
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://localhost:1", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_another_site_cannot_write(ask, headers, status):
    assert ask("POST", "/count", headers={"Host": "localhost:1", **headers}).status == status


def test_a_token_is_asked_for_everywhere(ask):
    for path in ("/", "/static/none", "/none", "/?token=wrong", "/?token=é"):
        assert ask("GET", path, TOKEN).status == 401
    assert ask("POST", f"/count?token={TOKEN}", TOKEN).status == 401
    assert ask("GET", "/", TOKEN, headers={"Authorization": "Bearer wrong"}).status == 401
    assert ask("GET", "/", TOKEN, headers={"Authorization": f"Bearer {TOKEN}"}).status == 200


def test_a_token_in_the_address_becomes_a_cookie(ask):
    response = ask("GET", f"/compare?token={TOKEN}&a=1", TOKEN)
    assert (response.status, response.headers["Location"]) == (303, "/compare?a=1")
    cookie, *flags = response.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=Lax"} <= set(flags) and "Secure" not in flags
    assert TOKEN not in cookie
    assert ask("GET", "/", TOKEN, headers={"Cookie": cookie}).status == 200
    assert ask("GET", "/", TOKEN, headers={"Cookie": cookie + "0"}).status == 401


@pytest.mark.parametrize(
    "onward",
    ["//other.test", "/\\other.test", "/\t/other.test", "https://other.test", "/a\r\nb: c"],
)
def test_signing_in_leads_only_to_this_server(ask, onward):
    form = {"goldgate-token": TOKEN}
    response = ask("POST", "/sign-in", TOKEN, params={"next": onward}, data=form)
    assert response.status == 303
    assert re.fullmatch(r"/[\w%][\w%./]*", response.headers["Location"])


@pytest.mark.parametrize(
    ("coding", "body", "status"),
    [
        ("identity", bytes(1000), 200),
        ("gzip", gzip.compress(bytes(500), mtime=0) * 2, 200),
        ("deflate", zlib.compress(bytes(1000)), 200),
        ("identity", bytes(1001), 413),
        ("gzip", gzip.compress(bytes(100_000), mtime=0), 413),
        ("gzip", gzip.compress(bytes(1000), mtime=0)[:-9], 400),
        ("gzip", b"plain", 400),
        ("br", b"plain", 415),
    ],
    ids=range(8),
)
def test_a_body_is_limited_after_decompression(ask, coding, body, status):
    response = ask("POST", "/count", data=body, headers={"Content-Encoding": coding})
    assert response.status == status
    assert status != 200 or response.said == "1000"


def test_beyond_loopback_a_token_is_required(tmp_path, monkeypatch):
    from goldgate.web import command as serve

    monkeypatch.setattr(serve, "_listen", lambda *_: pytest.fail("it would have listened"))
    with pytest.raises(BadInput, match="a token is required"):
        serve.serve(SuiteConfig({}), Store(":memory:", tmp_path), "0.0.0.0", 0, None, False)


def test_a_port_in_use_is_bad_input(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = project.run("serve", "--port", taken.getsockname()[1], code=2)
    assert "already in use" in refused.stderr


def test_serve_picks_a_port_on_loopback_and_stops_cleanly(project, serving):
    project.write("goldgate.yaml", {"name": "shop"})
    with serving(env={"GOLDGATE_TOKEN": TOKEN}) as url:
        assert url.startswith("http://127.0.0.1:")
        with urlopen(Request(url, headers={"Authorization": f"Bearer {TOKEN}"})) as response:
            assert b"There is no run yet" in response.read()
        with pytest.raises(OSError, match="401") as refused:
            urlopen(url)
        refused.value.close()
