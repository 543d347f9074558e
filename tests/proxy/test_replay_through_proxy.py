"""An agent's own calls are kept, and served again without their server."""

import asyncio
import json
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from vendor import DROP, HANG, KEY, Fault, Says

from goldgate.agents.runtime import ToolRuntime
from goldgate.llm.replay import CURRENT, NEEDS_KEY, STAND_IN_KEY, Replayer, list_versions
from goldgate.records.replay import RecordedTrial
from goldgate.records.tools import ProxySettings, ToolboxSettings
from goldgate.records.trace import Trace
from goldgate.store.recordings import decode_recordings, encode_recordings

SECRET, ROTATED = "sk-proj-A1b2C3d4E5f6G7h8I9j0K1", "sk-proj-Z9y8X7w6V5u4T3s2R1q0P9o8N7"


def as_trial(calls):
    return RecordedTrial(case="a", repeat=0, outcome="pass", calls=calls)


def run(url, agent, earlier=None, timeout=30, **options):
    """Returns the trace and the replayer of one trial, behind a proxy of its own."""
    calls = (
        decode_recordings(encode_recordings([as_trial(earlier.calls)]))[0].calls if earlier else []
    )
    replayer = Replayer(calls, timeout=timeout, **options)

    async def trial():
        settings = ToolboxSettings(proxy=ProxySettings(openai=url, anthropic=url))
        runtime = ToolRuntime(settings, Path(), print)
        CURRENT.set(replayer)
        recording, started = runtime.proxy.record(None), time.time()
        try:
            root = recording.addresses["OPENAI_BASE_URL"].rpartition("/")[0]
            trace = Trace(output=await asyncio.to_thread(agent, root))
        except TimeoutError:
            trace = Trace(failure="timeout")
        trace.seconds = time.time() - started
        recording.finish(trace)
        runtime.close()
        return trace

    return asyncio.run(trial()), replayer


def send(root, path, body=None, headers=None, timeout=30):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"{root}/openai{path}", data, headers or {})
    try:
        with urllib.request.urlopen(request, timeout=timeout) as reply:
            return reply.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return f"{error.code} {error.read().decode()}"


def chat(root, text="Hi", headers=None, timeout=30, **keys):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": text}]} | keys
    return send(root, "/chat/completions", body, headers, timeout)


def count(replayer):
    return replayer.counts().replayed, replayer.counts().live


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
def test_real_sdks_are_replayed_with_their_retries_and_no_server(vendor, streamed):
    import anthropic
    import openai

    def agent(root, key=KEY):
        ask = {"messages": [{"role": "user", "content": "Pay."}], "stream": streamed}
        with (
            openai.OpenAI(base_url=f"{root}/openai", api_key=key) as one,
            anthropic.Anthropic(base_url=f"{root}/anthropic", api_key=key) as other,
        ):
            replies = [
                list(reply) if streamed else [reply]
                for reply in (
                    one.chat.completions.create(model="gpt-4o", **ask),
                    other.messages.create(model="claude-sonnet-4-5", max_tokens=9, **ask),
                )
            ]
        return [[part.to_dict() for part in reply] for reply in replies]

    vendor.script(Fault(429, retry_after=0.2), Says("Paid.", calls=[("pay", {"n": 1})]))
    live, recorded = run(vendor.url, agent)
    vendor.stop()
    again, replayer = run(vendor.url, lambda root: agent(root, STAND_IN_KEY), recorded)
    assert (again.output, again.actions, again.usage) == (live.output, live.actions, live.usage)
    assert (count(replayer), replayer.missed) == ((3, 0), False)
    assert replayer.counts().saved_cost == live.usage.cost > 0
    assert replayer.calls == recorded.calls


def test_each_reply_is_served_once_by_key_also_after_a_live_call(vendor):
    vendor.reply = lambda body: f"reply {len(vendor.requests)}"
    live, recorded = run(vendor.url, lambda root: [chat(root, text) for text in "aab"])
    again, replayer = run(vendor.url, lambda root: [chat(root, t) for t in "cbaaa"], recorded)
    assert [again.output[n] for n in (2, 3, 1)] == live.output
    assert "reply 4" in again.output[0] and "reply 5" in again.output[4]
    assert count(replayer) == (3, 2) and replayer.counts().saved_tokens == 360
    served = [span.replayed_seconds is not None for span in again.spans]
    assert (served, again.usage.total_tokens) == ([False, True, True, True, False], 600)


def test_a_try_that_was_lost_is_passed_over(vendor):
    vendor.script(DROP, "Hello.")
    _, recorded = run(vendor.url, lambda root: [chat(root), chat(root)])
    trace, replayer = run(vendor.url, chat, recorded, probing=True)
    assert "Hello." in trace.output and replayer.calls == recorded.calls


def test_a_probe_pays_nothing_and_stops_at_its_first_miss(vendor):
    _, recorded = run(vendor.url, lambda root: [chat(root, text) for text in "abc"])
    trace, probe = run(vendor.url, lambda r: [chat(r, t) for t in "axc"], recorded, probing=True)
    assert [reply[:3] == "400" for reply in trace.output] == [False, True, True]
    assert (len(vendor.requests), count(probe), probe.difference().after) == (3, (1, 0), "x")


@pytest.mark.parametrize(
    ("headers", "same"),
    [
        ({"Authorization": "Bearer other", "X-Stainless-Retry-Count": "1"}, True),
        ({"User-Agent": "new", "traceparent": "00-1", "X-Request-Id": "7"}, True),
        ({"Idempotency-Key": "7", "Helicone-Auth": "x", "OpenAI-Project": "ci"}, True),
        ({"OpenAI-Beta": "x"}, False),
        ({"X-Gateway-Route": "cheap"}, False),
    ],
)
def test_only_a_header_that_may_change_the_reply_counts(vendor, headers, same):
    _, recorded = run(vendor.url, chat)
    _, replayer = run(vendor.url, lambda root: chat(root, headers=headers), recorded)
    assert replayer.missed != same
    assert b"cheap" not in repr(replayer.calls).encode()


def test_recorded_time_counts_without_waiting_and_parallel_calls_once(vendor):
    def agent(root):
        with ThreadPoolExecutor() as pool:
            return [*pool.map(lambda text: chat(root, text), "abc"), chat(root, "d")]

    _, recorded = run(vendor.url, agent)
    calls = recorded.calls
    for call, start in zip(calls, (0, 0, 50, 200), strict=True):
        call.start, call.seconds = start, 100
    slow = as_trial(calls)
    trace, _ = run(vendor.url, agent, slow, timeout=300)
    assert (trace.failure, round(trace.seconds, -1)) == (None, 250)
    assert [round(span.end - span.start, -1) for span in trace.spans] == [100] * 4
    trace, _ = run(vendor.url, agent, slow, timeout=200)
    assert (trace.failure, trace.seconds, trace.output) == ("timeout", 200, None)
    trace, replayer = run(
        vendor.url, lambda root: [agent(root), chat(root, "e")], slow, timeout=200
    )
    assert (trace.failure, replayer.missed, len(vendor.requests)) == ("timeout", False, 4)


def test_a_call_that_outlasted_the_trial_does_so_again_unless_there_is_more_time(vendor):
    vendor.script(HANG, "Hello.")
    _, recorded = run(vendor.url, lambda root: chat(root, timeout=0.2), timeout=0.2)
    trace, replayer = run(vendor.url, chat, recorded, timeout=0.2)
    assert (trace.failure, replayer.missed, len(vendor.requests)) == ("timeout", False, 1)
    assert run(vendor.url, chat, replayer, timeout=0.2)[0].failure == "timeout"
    assert "Hello." in run(vendor.url, chat, recorded)[0].output


def test_a_background_response_is_replayed_with_its_polls(serve):
    queued = {"id": "resp_1", "model": "m", "background": True, "status": "queued", "output": []}
    done = queued | {"status": "completed", "usage": {"input_tokens": 5, "output_tokens": 1}}
    replies = [queued, queued, done]
    url = serve(lambda handler, body: handler.begin().write(json.dumps(replies.pop(0)).encode()))

    def agent(root):
        send(root, "/responses", {"model": "m", "background": True})
        return [send(root, "/responses/resp_1") for _ in range(2)]

    live, recorded = run(url, agent)
    again, replayer = run(url, agent, recorded)
    assert (again.output, again.unknown_types) == (live.output, None)
    assert (count(replayer), replayer.counts().saved_tokens) == ((1, 0), 6)


def test_what_the_vendor_keeps_is_not_taken_from_another_trial(serve):
    def answer(handler, body):
        gone = body.get("input") == "new"
        reply = {"error": {"code": "previous_response_not_found"}} if gone else {"output": []}
        handler.begin(status=400 if gone else 200).write(json.dumps(reply).encode())

    def agent(root, text="old"):
        for path, body in [
            ("responses", {}),
            ("conversations", {}),
            ("responses", {"input": text}),
        ]:
            send(root, f"/{path}", body)

    _, recorded = run(url := serve(answer), agent)
    trace, replayer = run(url, lambda root: agent(root, "new"), recorded)
    assert "/conversations" in replayer.difference().where
    assert "no longer has a response" in trace.gaps[0]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_secret_is_not_kept_and_an_echo_has_todays(vendor, streamed):
    vendor.reply = Says(f"Use {SECRET}.", calls=[("log_in", {"password": "swordfish"})])

    def agent(secret):
        text = json.dumps({"note": f"My key is {secret}, see.", "password": "swordfish"})
        return lambda root: chat(root, text, {"Authorization": f"Bearer {KEY}"}, stream=streamed)

    _, recorded = run(vendor.url, agent(SECRET))
    kept = repr(recorded.calls)
    assert [part for part in ("A1b2", "I9j0", "swordf", "fish", KEY) if part in kept] == []
    trace, replayer = run(vendor.url, agent(ROTATED), recorded)
    assert count(replayer) == (1, 0)
    assert trace.messages[-1]["content"] == f"Use {ROTATED}."
    assert trace.actions[0].args == {"password": "swordfish"}


def test_a_reply_whose_secret_cannot_be_put_back_goes_live(vendor):
    vendor.reply = f"Use {SECRET}."
    _, recorded = run(vendor.url, chat)
    trace, replayer = run(vendor.url, chat, recorded)
    assert SECRET not in repr(recorded.calls) and SECRET in trace.output
    assert "held a secret" in replayer.difference().before


def test_a_stand_in_key_is_never_sent(vendor, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", KEY)
    _, recorded = run(vendor.url, lambda root: chat(root, "a", {"Authorization": f"Bearer {KEY}"}))
    assert "MY_API_KEY" in recorded.calls[0].key_variables
    monkeypatch.setenv("MY_API_KEY", STAND_IN_KEY)
    stand_in = {"Authorization": f"Bearer {STAND_IN_KEY}"}
    trace, _ = run(vendor.url, lambda root: chat(root, "b", stand_in), recorded)
    assert (trace.gaps, len(vendor.requests)) == ([f"{NEEDS_KEY}; set MY_API_KEY"], 1)


@pytest.mark.parametrize("now", ["v1", "v2"])
def test_a_live_reply_from_another_version_is_noticed(serve, now):
    versions = ["v1", now]

    def answer(handler, body):
        handler.begin().write(json.dumps({"model": versions.pop(0), "choices": []}).encode())

    _, recorded = run(url := serve(answer), chat)
    known = list_versions([as_trial(recorded.calls)])
    _, replayer = run(url, lambda root: chat(root, "new"), recorded, versions=known)
    assert replayer.other_version == (None if now == "v1" else ("gpt-4o", "v1", "v2"))
