"""A loopback stand-in for the part of GitHub's REST API that deals with comments."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "made-up-token-of-the-job"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
PERSON = {"login": "a-person", "type": "User"}
REPOSITORY, PULL = "example/shop", 7
_ISSUES = f"/api/v3/repos/{REPOSITORY}/issues"


class GitHubApi(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/v3"
        self.comments, self.requests = [], []
        self.owner = BOT  # of the token
        self.refusals = {}  # by method, the statuses to answer with first

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.shutdown()
        self.server_close()

    def add(self, body, user):
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": user})
        return self.comments[-1]

    def answer(self, method, address, sent):
        """The status, the reply, and the address of the next page."""
        url = urlsplit(address)
        if self.refusals.get(method):
            return self.refusals[method].pop(0), {"message": "Refused"}, None
        if sent and len(sent["body"]) > 65_536:
            return 422, {"message": "Body is too long"}, None
        if url.path == "/api/v3/user":
            return (403, {}, None) if self.owner == BOT else (200, self.owner, None)
        if url.path == f"{_ISSUES}/{PULL}/comments" and method == "POST":
            return 201, self.add(sent["body"], self.owner), None
        if url.path == f"{_ISSUES}/{PULL}/comments":
            query = {name: int(value) for name, (value,) in parse_qs(url.query).items()}
            size, page = min(query.get("per_page", 30), 100), query.get("page", 1)
            more = len(self.comments) > size * page and f"{url.path}?page={page + 1}"
            return 200, self.comments[size * (page - 1) : size * page], more
        if method == "PATCH" and (found := re.fullmatch(rf"{_ISSUES}/comments/(\d+)", url.path)):
            comment = self.comments[int(found[1]) - 1]  # who may write may edit anyone's
            comment["body"] = sent["body"]
            return 200, comment, None
        return 404, {"message": "Not Found"}, None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.requests.append((self.command, self.path))
        status, reply, more = 401, {"message": "Bad credentials"}, None
        if self.headers.get("Authorization") == f"Bearer {TOKEN}":
            status, reply, more = self.server.answer(self.command, self.path, sent)
        self.send_response(status)
        if more:
            self.send_header("Link", f'<{more}>; rel="next"')
        if status == 302:
            self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass
