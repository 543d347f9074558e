"""A server with a token, behind nginx with TLS, as a browser and OpenTelemetry's SDK meet it."""

import os
import shutil
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from goldgate.production.store.traces import ProductionStore

pytestmark = pytest.mark.slow

TOKEN = "made-up-Token-1234"
# The location block is the one in the manual.
NGINX = """
daemon off;
user root root;  # so that its worker can reach the folder; anyone else stays who they are
pid nginx.pid;
events {}
http {
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  server {
    listen 127.0.0.1:%d ssl;
    ssl_certificate cert.pem;
    ssl_certificate_key key.pem;
    location / {
      proxy_pass %s;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
      client_max_body_size 64m;
    }
  }
}
"""
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
    "-subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
)
EXPORT = """
import sys
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
span = provider.get_tracer("shop").start_as_current_span
with span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": sys.argv[1]}
    with span("tool", attributes=tool | {"gen_ai.tool.call.result": "long " * 300_000}):
        pass
provider.shutdown()
"""


@pytest.fixture
def url(project, serving):
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if nginx is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    project.write("goldgate.yaml", {"name": "secret-shop"})
    subprocess.run(CERTIFY.split(), cwd=project.root, check=True, capture_output=True)
    with (
        serving(env={"GOLDGATE_TOKEN": TOKEN}) as inner,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        port, number = listener.getsockname()[1], listener.fileno()
        listener.setblocking(False)
        config = project.write("nginx.conf", NGINX % (port, inner))
        # nginx takes over the sockets that NGINX names, so the system can pick the port.
        with subprocess.Popen(
            [nginx, "-p", project.root, "-c", config, "-e", "stderr"],
            env={"NGINX": f"{number};"},
            pass_fds=[number],
        ) as proxy:
            listener.close()
            try:
                yield f"https://127.0.0.1:{port}"
            finally:
                proxy.terminate()


@pytest.fixture
def other_site(project, url):
    """A page of links, which is another site to a browser since it goes by another name."""
    links = f'<a href="{url}/production?token={TOKEN}">token</a> <a href="{url}/review">plain</a>'
    form = f'<form method="post" action="{url}/sign-out"><button>out</button></form>'
    folder = project.write("chat/index.html", links + form).parent
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://localhost:{server.server_port}/"
        server.shutdown()


def test_a_person_signs_in_by_a_link_or_the_page_and_out_again(url, other_site, browser):
    page = browser.new_page(ignore_https_errors=True)

    def press(role, name):
        with page.expect_navigation() as navigation:
            page.get_by_role(role, name=name, exact=True).click()
        return navigation.value.status

    def follow(role, name):
        page.goto(other_site)
        return press(role, name)

    assert (follow("link", "token"), page.url) == (200, f"{url}/production")
    (cookie,) = page.context.cookies()
    assert cookie["secure"] and cookie["httpOnly"] and TOKEN not in str(cookie)
    assert follow("button", "out") == 403
    assert follow("link", "plain") == 200

    assert press("button", "Sign out") == 401
    assert page.context.cookies() == []
    assert follow("link", "plain") == 401
    assert "secret-shop" not in page.content()
    page.get_by_label("Token").fill("a guess")
    assert press("button", "Sign in") == 401
    assert "not this server's token" in page.inner_text("main")
    page.get_by_label("Token").fill(TOKEN)
    assert (press("button", "Sign in"), page.url) == (200, f"{url}/review")


def test_the_exporter_of_opentelemetry_needs_the_token(project, url, store):
    def export(tool, token, compression="none"):
        settings = {
            "ENDPOINT": f"{url}/v1/traces",
            "HEADERS": f"Authorization=Bearer%20{token}",
            "CERTIFICATE": str(project.root / "cert.pem"),
            "COMPRESSION": compression,
        }
        env = {f"OTEL_EXPORTER_OTLP_TRACES_{name}": text for name, text in settings.items()}
        command = [sys.executable, "-c", EXPORT, tool]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr

    assert "401" in export("refused", "wrong")
    assert export("plain", TOKEN) == export("packed", TOKEN, "gzip") == ""
    stored = ProductionStore(store, "secret-shop").each()
    assert sorted(one.trace.actions[0].tool for one in stored) == ["packed", "plain"]
