import asyncio
import gzip
import json
import socket
import sys

import aiohttp
import pytest
from aiohttp import web
from otel import ASK, DONE, OPERATION, RUN, TOOL, chat, export, span

import goldgate
from goldgate.agents.base import Call, Surroundings
from goldgate.agents.command import CommandAgent
from goldgate.agents.http import HttpAgent
from goldgate.agents.span_receiver import SpanReceiver
from goldgate.records.trace import Trace

JSON = {"Content-Type": "application/json"}
INSTRUMENTED = """
import json, sys
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
start = trace.get_tracer("shop").start_as_current_span

def answer(tool):
    with start("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        with start("call", attributes={"gen_ai.tool.name": tool}):
            return "done"

if __name__ == "__main__":
    print(answer(json.load(sys.stdin)))
"""


def make(kind, root, **options):
    surroundings = Surroundings(
        models=None, root=root, concurrency=2, timeout=30, isolate=False, read_traces=None
    )
    return kind(kind.Options(**options), surroundings)


async def run_all(agent, *inputs):
    await agent.start()
    try:
        return await asyncio.gather(*(agent.run(Call("case", 0, given)) for given in inputs))
    finally:
        await agent.close()


async def post(url, body, headers=JSON):
    async with (
        aiohttp.ClientSession() as session,
        session.post(url, data=body, headers=headers) as r,
    ):
        return r.status


def receive(*bodies, headers=JSON):
    async def once():
        receiver, trace = SpanReceiver(pytest.fail), Trace()
        inbox = receiver.open_inbox()
        statuses = [await post(inbox.url, body, headers) for body in bodies]
        inbox.empty_into(trace, {})
        await receiver.close()
        return trace, statuses

    return asyncio.run(once())


def test_gzipped_exports_make_one_trace():
    parts = [gzip.compress(export(part)) for part in (RUN[1:3], RUN[2:], RUN[:1])]
    trace, statuses = receive(*parts, headers=JSON | {"Content-Encoding": "gzip"})
    assert (statuses, trace.unknown_types, trace.usage.input_tokens) == ([200] * 3, None, 200)
    assert [action.tool for action in trace.actions] == ["refund"]


def test_traces_of_one_trial_may_reuse_span_ids():
    other = span(1, 0, TOOL | {"gen_ai.tool.name": "pay"}) | {"traceId": "cd" * 16}
    trace, _ = receive(export([span(1, 0, TOOL), other]))
    assert sorted(action.tool for action in trace.actions) == ["pay", "refund"]


@pytest.mark.parametrize(
    ("bodies", "status"),
    [
        ([export([chat(2, [ASK], DONE)])], 200),  # its parent never came
        ([export(RUN), export([RUN[2] | {"spanId": "?"}])], 200),
        ([export(RUN), b"{"], 400),
        ([export(RUN), b" " * (2**20 + 1)], 413),
    ],
    ids=["orphan", "rejected", "garbage", "large"],
)
def test_lost_spans_leave_actions_and_usage_unknown(monkeypatch, bodies, status):
    monkeypatch.setenv("GOLDGATE_MAX_RECORD_MIB", "1")
    trace, statuses = receive(*bodies)
    assert (statuses[-1], trace.unknown_types, trace.usage) == (status, ["lost_spans"], None)


def test_a_late_span_reaches_no_other_trial():
    async def once():
        receiver, trace = SpanReceiver(strays.append), Trace()
        ended, running = receiver.open_inbox(), receiver.open_inbox()
        receiver.close_inbox(ended)
        await post(ended.url, export(RUN))
        await post(running.url, export([each | {"traceId": ended.trace_id} for each in RUN]))
        running.empty_into(trace, {})
        await receiver.close()
        return trace

    strays = []
    assert asyncio.run(once()) == Trace()
    assert len(strays) == 1


def test_a_command_inherits_no_collector(tmp_path, monkeypatch):
    for name in ("ENDPOINT", "HEADERS", "TRACES_HEADERS", "LOGS_ENDPOINT"):
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", "the-real-one")
    (ours,) = asyncio.run(run_all(make(CommandAgent, tmp_path, command="env"), None))
    assert "the-real-one" not in ours.output
    assert "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:" in ours.output
    (own,) = asyncio.run(run_all(make(CommandAgent, tmp_path, command="env", otlp=False), None))
    assert own.output.count("the-real-one") == 4


def test_a_servers_one_exporter_is_waited_for_and_sorted_by_trace_id(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    batch = [span(1, 0, TOOL)]  # from a request that was no trial's

    async def answer(request):
        _, trace_id, parent, _ = request.headers["traceparent"].split("-")
        root = span(1, 0, {OPERATION: "invoke_agent"}, 9) | {"parentSpanId": parent}
        tool = span(2, 1, TOOL | {"gen_ai.tool.name": await request.json()})
        batch.extend(each | {"traceId": trace_id} for each in (tool, root))
        return web.json_response("done")

    async def flush():
        while len(batch) < 5:
            await asyncio.sleep(0.05)
        await post(f"http://127.0.0.1:{port}/v1/traces", export(batch))

    async def once():
        app = web.Application()
        app.router.add_post("/", answer)
        runner = web.AppRunner(app)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        agent = make(
            HttpAgent, tmp_path, http=f"http://127.0.0.1:{runner.addresses[0][1]}/", otlp=port
        )
        traces, _ = await asyncio.gather(run_all(agent, "pay", "look"), flush())
        await runner.cleanup()
        return traces

    assert [[a.tool for a in trace.actions] for trace in asyncio.run(once())] == [["pay"], ["look"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [{"command": [sys.executable, "agent.py"]}, {"python": "agent.py:answer", "otlp": True}],
)
def test_an_instrumented_agent_needs_no_glue(project, monkeypatch, agent):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    project.write("agent.py", INSTRUMENTED)
    cases = [
        {"id": f"{tool}{n}", "input": tool, "actions": []}
        for n, tool in enumerate(["pay", "look"] * 2)
    ]
    suite = {"agent": agent, "cases": cases, "graders": ["actions"], "concurrency": 2}
    suite["tools"] = {"look": {"risk": "read_only"}}
    path = project.write("goldgate.yaml", json.dumps(suite))
    run = goldgate.load(path).run(store=":memory:")
    outcomes = {trial.case: trial.outcome for trial in run.trials}
    assert outcomes == {"pay0": "fail", "look1": "pass", "pay2": "fail", "look3": "pass"}
