import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def serve():
    """Starts a server on loopback whose function takes each request's handler and JSON body."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                answer(self, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

            def do_GET(self):
                answer(self, None)

            def begin(self, kind="application/json", status=200):
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.end_headers()
                return self.wfile

            def log_message(self, *args):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
