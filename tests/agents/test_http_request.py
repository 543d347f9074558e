import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

import goldgate
from goldgate.agents.http_request import RequestTemplate, UnfitInput
from goldgate.records.errors import BadInput

URL = "http://127.0.0.1/"
ODD = 'a "b" \\ & c=d/e?f#g %41 +é <i> ${HOME} {{input}}'


def post(body, given, media_type=None):
    headers = {"content-type": media_type} if media_type else {}
    request = RequestTemplate(URL, headers, body).fill(given)
    assert list(request.headers.values()) == [media_type or "application/json"]
    return request.body.decode()


@pytest.mark.parametrize(
    ("body", "given", "posted"),
    [
        ('{"q": "{{input}}"}', ODD + "\n", {"q": ODD + "\n"}),
        ('{"q": "{{input}}"}', 3, {"q": "3"}),
        (' {"q": {{input}}}\n', {"a": [1]}, {"q": {"a": [1]}}),
        ('["\\"{{ input.a }}\\"", {{input."b c"}}]', {"a": "x", "b c": None}, ['"x"', None]),
        ({"{{input}}": "{{input}} {{name}}"}, "a", {"a": "a {{name}}"}),
        ("{{input}}", [1], [1]),
        ("Q: {{input}}", "a", "Q: a"),
    ],
)
def test_json_bodies(body, given, posted):
    assert json.loads(post(body, given)) == posted


@pytest.mark.parametrize("body", ["q={{input}}", {"q": "{{input}}"}])
def test_a_form(body):
    assert parse_qs(post(body, ODD, "application/x-www-form-urlencoded")) == {"q": [ODD]}


def test_text_and_xml():
    assert post(None, ODD, "text/plain; charset=utf-8") == ODD
    assert post("<q>{{input}}</q>", "a<b", "application/xml") == "<q>a&lt;b</q>"


@pytest.mark.parametrize(
    ("url", "headers", "body", "message"),
    [
        (URL, {}, '{"q": "{{input}}"', "starts like JSON"),
        (URL, {}, {"q": "{{prompt}}"}, "nothing fills in {{prompt}}"),
        (URL, {"A": "{{ env.KEY }}"}, None, "nothing fills in"),
        (URL, {"A": "{{input.}}"}, None, "is not a path"),
        ("http://{{input}}/a", {}, None, "may not choose the host"),
    ],
)
def test_bad_templates(url, headers, body, message):
    with pytest.raises(BadInput, match=message):
        RequestTemplate(url, headers, body)


@pytest.mark.parametrize(
    ("given", "message"), [({"a": "x\r\nB: y"}, "line break"), ({"a": ".."}, "path"), ({}, "lacks")]
)
def test_a_value_that_cannot_stay_text_is_not_sent(given, message):
    with pytest.raises(UnfitInput, match=message):
        RequestTemplate(URL + "{{input.a}}/ask", {"A": "{{input.a}}"}, None).fill(given)


def test_values_arrive_whole_and_a_text_reply_keeps_its_spelling():
    seen = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            url = urlsplit(self.path)
            seen.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["q"])
            seen.append(self.headers["X-User"].encode("latin-1").decode())
            seen.extend([unquote(url.path.split("/")[1]), *parse_qs(url.query)["q"]])
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"3.10")

    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        agent = {
            "http": f"http://127.0.0.1:{server.server_port}" + "/{{input}}/ask?q={{input}}",
            "headers": {"X-User": "{{input}}"},
            "body": '{"q": "{{input}}"}',
        }
        cases = [{"input": ODD, "expected": "3.10"}]
        suite = goldgate.Suite(agent=agent, cases=cases, graders=["equals"])
        assert suite.run(store=":memory:").metrics["accuracy"] == 1
    assert seen == [ODD] * 4
