import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from goldgate.records.errors import BadInput, RunStopped
from goldgate.tools.sandboxes.base import SandboxError

HOOKS = """
from urllib.request import Request, urlopen

def ask(address, method, data=None):
    with urlopen(Request(address["url"], data, {"Key": address["key"]}, method=method)) as reply:
        return reply.read().decode()

def load(address, fixture):
    if not isinstance(fixture, str):
        raise ValueError(f"{address['key']} takes only text")
    ask(address, "POST", fixture.encode())

async def read(address):
    return ask(address, "GET")

def reset(address):
    ask(address, "DELETE")
"""


class Vendor(BaseHTTPRequestHandler):
    """Keeps one text for each key."""

    def answer(self):
        key, held = self.headers["Key"], self.server.held
        sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
        held[key] = b"" if self.command == "DELETE" else held.get(key, b"") + sent
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(held[key])

    do_HEAD = do_GET = do_POST = do_DELETE = answer

    def log_message(self, *args):
        pass


@pytest.fixture
def vendor():
    with ThreadingHTTPServer(("127.0.0.1", 0), Vendor) as server:
        server.held, server.status = {"test_one": b"left by an earlier run"}, 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def hosted(start_sandboxes, vendor, tmp_path, monkeypatch):
    (tmp_path / "vendor_hooks.py").write_text(HOOKS)
    monkeypatch.setenv("ONE", "test_one")
    monkeypatch.setenv("TWO", "test_two")
    usual = {name: f"vendor_hooks.py:{name}" for name in ("load", "read", "reset")}
    usual |= {"url": f"http://127.0.0.1:{vendor.server_port}", "key": "${ONE}"}
    return lambda **options: start_sandboxes({"hosted": usual | options}, tmp_path)


@pytest.mark.parametrize("keys", [["${ONE}"], ["${ONE}", "${TWO}"]])
def test_a_key_is_one_trials_at_a_time(hosted, keys):
    pool, in_flight = hosted(key=keys), asyncio.Barrier(len(keys))

    async def trial(text):
        lease = await pool.wrapped.lease({"hosted": text})
        await asyncio.wait_for(in_flight.wait(), 30)
        state = await lease.state()
        await lease.release()
        return state["hosted"]

    async def trials():
        return await asyncio.gather(*map(trial, "abcd"))

    assert pool.run(trials()) == list("abcd")
    assert pool.levels == {"hosted": "vendor"}


@pytest.mark.parametrize("key", ["sk_live_made_up", "live_made_up", "access-production-made-up"])
def test_a_key_that_looks_live_is_refused_before_any_request(hosted, vendor, monkeypatch, key):
    monkeypatch.setenv("ONE", key)
    with pytest.raises(BadInput, match="the key in ONE looks like a live one") as raised:
        hosted()
    assert key not in str(raised.value)
    assert list(vendor.held) == ["test_one"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"key": "test_inline"}, "hosted.key: a key does not belong in the suite"),
        ({"key": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE is not set"),
        ({"key": ["${ONE}", "${ONE}"]}, "two of the keys are the same"),
        ({"url": "not a url"}, "hosted.url: it is not an https URL"),
        ({"load": "vendor_hooks.py:reset"}, r"parameters \(address, fixture\)"),
    ],
)
def test_bad_options(hosted, options, message):
    with pytest.raises(BadInput, match=message):
        hosted(**options)


def test_a_rejected_fixture_frees_its_key_and_hides_it(hosted):
    pool = hosted()
    with pytest.raises(SandboxError, match=r"rejected fixture.hosted: .*test key\] takes only"):
        pool.lease({"hosted": 1})
    assert pool.lease({"hosted": "a"}).state() == {"hosted": "a"}
    with pytest.raises(SandboxError, match="Give the sandbox a `load` function"):
        hosted(load=None).lease({"hosted": "a"})


def test_an_outage_is_the_sandboxs_and_leaves_no_state_behind(hosted, vendor):
    pool = hosted()
    lease = pool.lease({"hosted": "a"})
    vendor.status = 503
    with pytest.raises(SandboxError, match="answers with HTTP 503"):
        lease.check()
    lease.release()
    with pytest.raises(SandboxError, match="`reset` function raised"):
        pool.lease()
    with pytest.raises(RunStopped, match="503"):
        hosted()
    vendor.status, vendor.held["test_one"] = 200, b"a"
    assert pool.lease({"hosted": "b"}).state() == {"hosted": "b"}
