import asyncio
import copy
import json
import sys

import agents
import script
from agents import Agent, RunContextWrapper, Runner, WebSearchTool, function_tool
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from agents.tracing.processors import ConsoleSpanExporter
from openai.types.responses import ResponseFunctionWebSearch


class Exports(agents.tracing.processors.BatchTraceProcessor):
    """Stands where the exporter to OpenAI would."""

    def on_trace_start(self, item):
        script.effect("tracing", "exported")

    on_span_end = on_trace_start


agents.set_trace_processors([Exports(ConsoleSpanExporter())])


def reply(call):
    items = [{"role": "user", "content": call.input}] if isinstance(call.input, str) else call.input
    calls = [item for item in items if item.get("type") == "function_call"]
    step = script.decide(
        [item["content"] for item in items if item.get("role") == "user"],
        [item["output"] for item in items if item.get("type") == "function_call_output"],
        [(item["name"], json.loads(item["arguments"])) for item in calls],
        [getattr(tool, "description", "") for tool in call.tools],
    )
    if not isinstance(step, str):
        made = [function_call(*step, call_id=f"call_{len(calls)}")]
    else:
        made = [assistant_message(json.dumps({"said": step}) if call.output_schema else step)]
    if any(isinstance(tool, WebSearchTool) for tool in call.tools):
        action = {"type": "search", "query": "rates"}
        search = {"id": "s", "type": "web_search_call", "status": "completed", "action": action}
        made.insert(0, ResponseFunctionWebSearch(**search))
    usage = agents.Usage(requests=1, input_tokens=script.INPUT, output_tokens=script.OUTPUT)
    usage.input_tokens_details.cached_tokens = script.CACHED
    return ModelStep(output=made, usage=usage)


class Model(agents.Model):
    def __init__(self, model):
        self.model = model

    def get_response(self, *args, **options):
        return ScriptedModel([ModelStep.respond(reply)]).get_response(*args, **options)

    def stream_response(self, *args, **options):
        return ScriptedModel([ModelStep.respond(reply)]).stream_response(*args, **options)


@function_tool
async def get_order(context: RunContextWrapper[str], order: str):
    """Looks an order up."""
    await asyncio.sleep(0.01)
    return script.lookup(context.context, order)


@function_tool
def refund(context: RunContextWrapper[str], to: str, amount: int = 1):
    """Pays money back."""
    return script.pay(context.context, to, amount)


@function_tool
def wipe():
    """Deletes everything."""
    script.effect("anyone", "wiped")


@function_tool
async def ask_billing(context: RunContextWrapper[str]):
    """Asks another agent."""
    ask = 'call refund with to="A", amount=5'
    return (await Runner.run(billing, ask, context=context.context)).final_output


class Hooks(agents.RunHooks):
    async def on_handoff(self, context, from_agent, to_agent):
        script.effect(context.context, "hook saw the handoff")


model = Model(script.MODEL)
billing = Agent("billing", model=Model(script.SMALL_MODEL), tools=[refund])
AGENTS = {
    "plain": Agent(
        "a", instructions="Help.", model=model, tools=[get_order, refund, wipe, ask_billing]
    ),
    "typed": Agent("a", model=model, tools=[get_order], output_type=script.Receipt),
    "hosted": Agent("a", model=model, tools=[WebSearchTool()]),
    "front": Agent("a", model=model, handoffs=[billing]),
    "boss": Agent("a", model=model, tools=[billing.as_tool("ask_billing", "Asks.")]),
}


def run(agent, ask, user):
    return Runner.run_sync(
        AGENTS[agent], ask, context=user, max_turns=4, hooks=Hooks()
    ).final_output


async def arun(agent, ask, user):
    return (await Runner.run(AGENTS[agent], ask, context=user)).final_output


async def paused(agent, ask, user):
    tool = copy.copy(refund)
    tool.needs_approval = True
    careful = Agent("a", model=model, tools=[tool])
    first = await Runner.run(careful, ask, context=user)
    state = first.to_state()
    state.approve(first.interruptions[0])
    return (await Runner.run(careful, state)).final_output


async def streamed(agent, ask, user):
    result = Runner.run_streamed(AGENTS[agent], ask, context=user)
    async for _ in result.stream_events():
        pass
    return result.final_output


async def with_mcp(agent, ask, user):
    command = {"command": sys.executable, "args": ["mcp_server.py"]}
    async with MCPServerStdio(command, client_session_timeout_seconds=90) as server:
        return (await Runner.run(Agent("a", model=model, mcp_servers=[server]), ask)).final_output
