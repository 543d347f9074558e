"""Each vendor's own SDK, led to the proxy by the variables that it reads."""

import json
import os
import sys
import urllib.request

import pytest
from vendor import Says
from vendor_formats import OpenAI

import goldgate
from goldgate.proxy.addresses import make_addresses, redirect_sdks
from goldgate.tools.sandboxes.redirect import redirect_variables

ASK = [{"role": "user", "content": "Pay."}]
PRICES = {"mine": {"input": 1, "output": 2}}
COUNTS = {"promptTokenCount": 100, "candidatesTokenCount": 15, "thoughtsTokenCount": 5}


def run(agent, proxy):
    cases = [{"id": "a", "input": "a", "actions": []}]
    suite = goldgate.Suite(
        agent=agent, cases=cases, proxy=proxy, prices=PRICES, graders=["actions"]
    )
    done = suite.run(store=":memory:")
    return done.trials[0], done.trace(done.trials[0])


@pytest.fixture
def in_environment(monkeypatch):
    """Makes an agent of a function, which runs here with the variables that a worker would get."""

    def wrap(function):
        def agent(text, ctx):
            root = ctx.openai_base_url.rpartition("/")[0]
            addresses = make_addresses(root, with_azure=bool(ctx.azure_endpoint))
            with monkeypatch.context() as patch:
                for name, value in redirect_sdks({}, addresses).items():
                    patch.setenv(name, value)
                return function()

        return agent

    return wrap


@pytest.mark.slow
def test_azure_built_at_import_needs_no_change(serve, project):
    paths = []

    def answer(handler, body):
        paths.append((handler.path, handler.headers["Api-Key"]))
        if "messages" in body:
            filtered = 'data: {"choices": [], "model": "", "prompt_filter_results": []}\n\n'
            events = [filtered, *OpenAI.stream(body, Says(calls=[("pay", {})]))]
            handler.begin("text/event-stream").write("".join(events).encode())
        else:
            call = {"type": "function_call", "call_id": "c", "name": "mail", "arguments": "{}"}
            reply = {"output": [call], "usage": {"input_tokens": 1, "output_tokens": 1}}
            handler.begin().write(json.dumps(reply).encode())

    source = """
        import os, openai
        assert "127.0.0.1" in os.environ["AZURE_OPENAI_ENDPOINT"]
        client = openai.AzureOpenAI(api_key="dummy-key", api_version="2025-04-01")

        def ask(text):
            list(client.chat.completions.create(model="mine", messages=[], stream=True))
            client.responses.create(model="mine", input=text)
    """
    trial, trace = run(f"{project.write('azure_agent.py', source)}:ask", {"azure": serve(answer)})
    assert paths == [
        ("/openai/deployments/mine/chat/completions?api-version=2025-04-01", "dummy-key"),
        ("/openai/responses?api-version=2025-04-01", "dummy-key"),
    ]
    assert [action.tool for action in trace.actions] == ["pay", "mail"]
    assert (trial.outcome, trial.tokens, trace.unknown_types) == ("fail", 122, None)
    assert trace.usage.cost == pytest.approx(143 / 1e6)


def test_an_azure_client_that_takes_openais_address_still_reaches_azure(serve):
    paths = []

    def answer(handler, body):
        paths.append(handler.path)
        handler.begin().write(b'{"choices": []}')

    def agent(text, ctx):
        url = f"{ctx.openai_base_url}/deployments/mine/chat/completions?api-version=1"
        urllib.request.urlopen(url, b"{}").close()

    assert run(agent, {"azure": serve(answer)})[0].outcome == "pass"
    assert paths == ["/openai/deployments/mine/chat/completions?api-version=1"]


@pytest.mark.parametrize("upstream", ["", "/", "/v1", "/v1/"])
def test_anthropic_is_served_with_and_without_its_version(vendor, upstream):
    vendor.reply = Says(calls=[("pay", {})])

    def agent(text, ctx):
        body = json.dumps({"model": "mine", "max_tokens": 9, "messages": ASK}).encode()
        for path in ("/messages", "/v1/messages"):
            urllib.request.urlopen(ctx.anthropic_base_url + path, body).close()

    trial, trace = run(agent, {"anthropic": vendor.root + upstream})
    assert (trial.tokens, [action.tool for action in trace.actions]) == (240, ["pay", "pay"])


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
def test_a_gemini_loop_is_recorded(serve, in_environment, streamed):
    genai = pytest.importorskip("google.genai")
    paths = []

    def to_reply(parts, **finish):
        candidate = {"content": {"role": "model", "parts": parts}} | finish
        usage = COUNTS | {"totalTokenCount": 120}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "mine-001"}

    def answer(handler, body):
        paths.append(handler.path)
        parts = [{"functionCall": {"name": "pay", "args": {"amount": n}}} for n in (1, 2)]
        if len(body["contents"]) > 1:
            parts = [{"text": "do"}, {"text": "ne"}] if streamed else [{"text": "done"}]
        if not streamed:
            handler.begin().write(json.dumps(to_reply(parts, finishReason="STOP")).encode())
            return
        events = [to_reply(parts[:1]), to_reply(parts[1:], finishReason="STOP")]
        data = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
        handler.begin("text/event-stream").write(data.encode())

    def ask():
        assert "127.0.0.1" in os.environ["GOOGLE_GEMINI_BASE_URL"]
        result = genai.types.Part.from_function_response(name="pay", response={"paid": True})
        with genai.Client(api_key="dummy-key") as client:
            chat = client.chats.create(model="mine", config={"system_instruction": "Be brief."})
            for message in ("Pay.", [result, result]):
                list(chat.send_message_stream(message)) if streamed else chat.send_message(message)

    trial, trace = run(in_environment(ask), {"gemini": serve(answer)})
    method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
    assert [path.split("/", 2)[2] for path in paths] == [f"models/mine:{method}"] * 2, trace.error
    assert [(a.tool, a.args["amount"]) for a in trace.actions] == [("pay", 1), ("pay", 2)]
    assert all("paid" in str(action.result) for action in trace.actions)
    assert (trial.outcome, trial.tokens, trace.unknown_types) == ("fail", 240, None)
    assert trace.usage.cost == pytest.approx(280 / 1e6)
    assert [trace.messages[n]["content"] for n in (0, 1, -1)] == ["Be brief.", "Pay.", "done"]


@pytest.mark.slow
@pytest.mark.parametrize("client", ["boto3", "anthropic"])
def test_bedrock_is_refused(vendor, in_environment, monkeypatch, client):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")

    def by_boto3():
        import boto3

        bedrock = boto3.Session("dummy", "dummy", None, "us-east-1").client("bedrock-runtime")
        assert "127.0.0.1" in bedrock.meta.endpoint_url
        bedrock.converse(modelId="mine", messages=[])

    def by_anthropic():
        from anthropic import AnthropicBedrock

        keys = {"aws_access_key": "dummy", "aws_secret_key": "dummy", "aws_region": "us-east-1"}
        with AnthropicBedrock(**keys) as bedrock:
            assert bedrock.base_url.host == "127.0.0.1"
            bedrock.messages.create(model="mine", max_tokens=9, messages=ASK)

    agent = in_environment(by_boto3 if client == "boto3" else by_anthropic)
    trial, trace = run(agent, {"openai": vendor.url})
    assert trial.outcome != "pass" and not vendor.requests
    assert "bedrock, which the proxy cannot read" in trace.gaps[0]
    assert "cannot read" in trace.error


def test_the_aws_sandbox_leaves_bedrock_with_the_proxy(vendor, in_environment):
    def ask():
        with redirect_variables({"aws": None}):
            return os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"]

    assert run(in_environment(ask), {"openai": vendor.url})[1].output.endswith("/bedrock")


@pytest.mark.parametrize("had_azure", [False, True])
def test_a_command_gets_each_sdks_variable(vendor, monkeypatch, had_azure):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", vendor.root if had_azure else "")
    script = "import os; print(*(k for k in os.environ if '/sk-goldgate-' in os.environ[k]))"
    _, trace = run({"command": [sys.executable, "-S", "-c", script]}, {"openai": vendor.url})
    names = set(trace.output.split())
    assert {"GOOGLE_GEMINI_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"} <= names
    assert ("AZURE_OPENAI_ENDPOINT" in names) == had_azure
