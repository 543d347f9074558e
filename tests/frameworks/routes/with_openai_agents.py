import asyncio

import agents
import desk
from openai import AsyncOpenAI

from goldgate.frameworks import record

MODELS = {"chat": agents.OpenAIChatCompletionsModel, "responses": agents.OpenAIResponsesModel}

agents.set_trace_processors([])  # the default one exports to OpenAI


def run(ask, api, stream):
    tools = [agents.function_tool(desk.get_order), agents.function_tool(desk.refund)]
    model, settings = MODELS[api]("gpt-4o", AsyncOpenAI()), agents.ModelSettings(include_usage=True)
    agent = agents.Agent("desk", model=model, model_settings=settings, tools=tools)
    return asyncio.run(run_streamed(agent, ask) if stream else agents.Runner.run(agent, ask))


async def run_streamed(agent, ask):
    result = agents.Runner.run_streamed(agent, ask)
    async for _ in result.stream_events():
        pass
    return result


def plain(ask, api, stream):
    return run(ask, api, stream).final_output


def hooked(ask, api, stream, ctx):
    with record(ctx):
        return plain(ask, api, stream)


def reporting(ask, api, stream, ctx):
    result = run(ask, api, stream)
    ctx.record(messages=result.to_input_list(), usage=result.context_wrapper.usage)
    return result.final_output


def instrument(provider):
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)


if __name__ == "__main__":
    desk.export_spans(instrument, plain)
