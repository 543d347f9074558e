import asyncio

import agents
import desk
from openai import AsyncOpenAI

from goldgate.frameworks import record

MODELS = {"chat": agents.OpenAIChatCompletionsModel, "responses": agents.OpenAIResponsesModel}

agents.set_trace_processors([])  # the default one exports to OpenAI


async def run(ask, api, stream):
    tools = [agents.function_tool(desk.get_order), agents.function_tool(desk.refund)]
    async with AsyncOpenAI() as client:
        model, settings = MODELS[api]("gpt-4o", client), agents.ModelSettings(include_usage=True)
        agent = agents.Agent("desk", model=model, model_settings=settings, tools=tools)
        if not stream:
            return await agents.Runner.run(agent, ask)
        result = agents.Runner.run_streamed(agent, ask)
        async for _ in result.stream_events():
            pass
        return result


def plain(ask, api, stream):
    return asyncio.run(run(ask, api, stream)).final_output


def hooked(ask, api, stream, ctx):
    with record(ctx):
        return plain(ask, api, stream)


def reporting(ask, api, stream, ctx):
    result = asyncio.run(run(ask, api, stream))
    ctx.record(messages=result.to_input_list(), usage=result.context_wrapper.usage)
    return result.final_output


def everything(ask, api, stream, ctx):
    desk.start_exporting(instrument)
    return hooked(ask, api, stream, ctx)


def instrument(provider):
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)


if __name__ == "__main__":
    desk.export_spans(instrument, plain)
