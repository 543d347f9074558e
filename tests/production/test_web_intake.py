import asyncio
import gzip
import json
import urllib.request

import pytest
from aiohttp.test_utils import TestClient, TestServer
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp

from goldgate.production.store.traces import ProductionStore
from goldgate.records.errors import RunStopped
from goldgate.store.runs import Store
from goldgate.suite.config import SuiteConfig
from goldgate.web.app import make_app

PROTOBUF = "application/x-protobuf"
TRACE_ID = "ab" * 16


def line(id, **keys):
    return json.dumps({"id": id, "time": "2026-01-17T02:17:00Z", "output": "ok"} | keys)


def json_export(*span_ids):
    attributes = [{"key": "gen_ai.operation.name", "value": {"stringValue": "invoke_agent"}}]
    span = {"traceId": TRACE_ID, "name": "agent", "attributes": attributes}
    span |= {"startTimeUnixNano": str(17 * 10**17), "endTimeUnixNano": str(17 * 10**17 + 10**9)}
    spans = [span | {"spanId": id} for id in span_ids]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def protobuf_export():
    export = otlp.ExportTraceServiceRequest()
    span = export.resource_spans.add().scope_spans.add().spans.add()
    span.trace_id, span.span_id, span.name = bytes.fromhex(TRACE_ID), b"12345678", "agent"
    span.start_time_unix_nano, span.end_time_unix_nano = 17 * 10**17, 17 * 10**17 + 10**9
    span.attributes.add(key="gen_ai.operation.name").value.string_value = "invoke_agent"
    return export.SerializeToString()


@pytest.fixture
def post(store):
    def send(path, body, kind="application/json", headers=None, suite=None, until=lambda: True):
        async def exchange():
            app = make_app(SuiteConfig({"name": "shop"} | (suite or {})), store)
            async with TestClient(TestServer(app)) as client:
                sent = {"Content-Type": kind} | (headers or {})
                reply = await client.post(path, data=body, headers=sent)
                async with asyncio.timeout(30):
                    while not until():
                        await asyncio.sleep(0.02)
                return reply.status, reply.content_type, await reply.read()

        return asyncio.run(exchange())

    return send


def ids(store):
    return sorted(each.trace.id for each in ProductionStore(store, "shop").each())


def test_bad_lines_are_numbered_and_good_ones_kept(post, store):
    body = f"{line('a')}\n{{broken\n\n{line('b', seconds=-1)}\n{line('c')}\n".encode() + b"\xff"
    status, _, reply = post("/api/ingest", body)
    assert status == 422
    assert [error["place"] for error in json.loads(reply)["errors"]] == [
        f"line {number}" for number in (2, 4, 6)
    ]
    assert ids(store) == ["a", "c"]


@pytest.mark.parametrize("body", [line("a"), f"[\n{line('a')}\n]", line("a").replace(", ", ",\n")])
def test_the_same_json_twice_adds_nothing(post, body):
    first, second = (json.loads(post("/api/ingest", body)[2]) for _ in range(2))
    assert (first["added"], second["added"], second["duplicates"]) == (1, 0, 1)


def test_an_empty_body_is_no_success(post):
    assert post("/api/ingest", b" \n")[0] == 400


def test_gzipped_protobuf_is_answered_in_protobuf(post, store):
    packed = gzip.compress(protobuf_export())
    assert post("/v1/traces", packed, PROTOBUF, {"Content-Encoding": "gzip"}) == (
        200,
        PROTOBUF,
        b"",
    )
    assert ids(store) == [TRACE_ID]


def test_a_bad_span_is_a_partial_success(post, store):
    status, kind, reply = post("/v1/traces", json_export("cd" * 8, "not hex"))
    assert (status, kind) == (200, "application/json")
    assert json.loads(reply)["partialSuccess"]["rejectedSpans"] == "1"
    assert ids(store) == [TRACE_ID]


def test_what_a_retry_cannot_mend_is_a_client_error(post):
    assert post("/v1/traces", b"\xff\xff", PROTOBUF)[:2] == (400, PROTOBUF)
    assert post("/v1/traces", b"{")[:2] == (400, "application/json")
    assert post("/v1/traces", b"{}", "text/plain")[0] == 415


@pytest.mark.parametrize("path", ["/v1/traces", "/api/ingest"])
def test_a_store_that_fails_asks_for_a_retry(post, monkeypatch, path):
    def full(*_):
        raise RunStopped("the disk is full")

    monkeypatch.setattr(ProductionStore, "add_spans", full)
    assert post(path, json_export("cd" * 8))[0] == 503


def test_a_sample_is_graded_after_the_reply(post, location, tmp_path):
    reader = ProductionStore(Store(location, tmp_path), "shop")
    suite = {"graders": [{"regex": {"pattern": "sorry"}}], "monitor": {"sample": 1}}
    post("/api/ingest", line("a"), suite=suite, until=lambda: reader.get("a").grades)
    assert [grade.status for grade in reader.get("a").grades] == ["fail"]


@pytest.mark.slow
def test_what_was_acknowledged_survives_a_kill(project, store):
    project.write("goldgate.yaml", "name: shop")
    sent = [f"t{number}" for number in range(500)]
    bodies = {"api/ingest": "\n".join(map(line, sent)).encode(), "v1/traces": json_export("cd" * 8)}
    for path, body in bodies.items():
        with project.start("serve", "--port", "0", "--json") as server:
            try:
                url = json.loads(server.stdout.readline())["url"] + path
                request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
            finally:
                server.kill()
    assert ids(store) == sorted([*sent, TRACE_ID])


def test_a_different_trace_with_a_used_id_is_a_conflict(post, store):
    incident = {"incident_id": "a", "timestamp": "2026-01-17T02:17:00Z", "agent_prediction": "x"}
    incident["human_review"] = {"root_cause_correct": False}
    body = "\n".join([line("a"), line("a", output="other"), line("a"), json.dumps(incident)])
    status, _, reply = post("/api/ingest", body)
    told = json.loads(reply)
    assert (status, told["added"], told["duplicates"], told["reviews"]) == (422, 1, 1, 0)
    assert [error["place"] for error in told["errors"]] == ["line 2", "line 4"]
    assert ProductionStore(store, "shop").get("a").trace.output == "ok"


@pytest.mark.parametrize(
    "first",
    [line(TRACE_ID), json_export("ef" * 8), json_export("cd" * 8).replace(b'"1700', b'"1800')],
    ids=["as JSON", "another root", "the same span id"],
)
def test_spans_of_a_different_trace_are_reported_and_not_lost(post, store, first):
    assert post("/api/ingest", first)[0] == 200
    before = ProductionStore(store, "shop").get(TRACE_ID)
    assert post("/api/ingest", json_export("cd" * 8))[0] == 422
    for _ in range(2):
        reply = json.loads(post("/v1/traces", json_export("cd" * 8))[2])
        old, new = ids(store)
        assert f"kept as {new}" in reply["partialSuccess"]["errorMessage"]
    assert ProductionStore(store, "shop").get(old) == before
