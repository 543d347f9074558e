import asyncio
import json

import script
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    Tool,
    UsageLimits,
    WebSearchTool,
)
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.messages import (
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    TextPart,
    ToolCallPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.usage import RequestUsage


def reply(messages, info):
    parts = [part for message in messages for part in message.parts]
    step = script.decide(
        [p.content for p in parts if p.part_kind == "user-prompt"],
        [p.model_response_str() for p in parts if p.part_kind == "tool-return"],
        [(p.tool_name, p.args_as_dict()) for p in parts if p.part_kind == "tool-call"],
        [tool.description for tool in info.function_tools],
    )
    if isinstance(step, str) and info.output_tools:
        step = info.output_tools[0].name, {"said": step}
    made = [TextPart(step) if isinstance(step, str) else ToolCallPart(*step)]
    if info.model_request_parameters.native_tools:
        search = NativeToolCallPart("web_search", {"query": "rates"}, "s")
        made = [search, NativeToolReturnPart("web_search", "5%", "s"), *made]
    usage = RequestUsage(
        input_tokens=script.INPUT, cache_read_tokens=script.CACHED, output_tokens=script.OUTPUT
    )
    return ModelResponse(made, usage=usage)


async def stream(messages, info):
    [part] = reply(messages, info).parts
    if isinstance(part, TextPart):
        yield part.content
    else:
        yield {0: DeltaToolCall(part.tool_name, json.dumps(part.args))}


async def get_order(context: RunContext[str], order: str):
    """Looks an order up."""
    await asyncio.sleep(0.01)
    try:
        return script.lookup(context.deps, order)
    except LookupError as error:
        raise ModelRetry(str(error)) from error


def refund(context: RunContext[str], to: str, amount: int = 1):
    """Pays money back."""
    return script.pay(context.deps, to, amount)


def wipe():
    """Deletes everything."""
    script.effect("anyone", "wiped")


async def ask_billing(context: RunContext[str]):
    """Asks another agent."""
    return (await billing.run('call refund with to="A", amount=5', deps=context.deps)).output


model = FunctionModel(reply, stream_function=stream, model_name=script.MODEL)
billing = Agent(FunctionModel(reply, model_name=script.SMALL_MODEL), tools=[refund])
AGENTS = {
    "plain": Agent(model, instructions="Help.", tools=[get_order, refund, wipe, ask_billing]),
    "typed": Agent(model, tools=[get_order], output_type=script.Receipt),
    "hosted": Agent(model, capabilities=[NativeTool(WebSearchTool())]),
}


def run(agent, ask, user):
    return AGENTS[agent].run_sync(ask, deps=user, usage_limits=UsageLimits(request_limit=4)).output


async def arun(agent, ask, user):
    return (await AGENTS[agent].run(ask, deps=user)).output


async def paused(agent, ask, user):
    tools = [Tool(refund, requires_approval=True)]
    careful = Agent(model, tools=tools, output_type=[script.Receipt, DeferredToolRequests])
    first = await careful.run(ask, deps=user)
    approved = first.output.build_results(approve_all=True)
    history = first.all_messages()
    last = await careful.run(deps=user, message_history=history, deferred_tool_results=approved)
    return last.output.said


async def streamed(agent, ask, user):
    async with AGENTS[agent].run_stream(ask, deps=user) as result:
        return await result.get_output()
