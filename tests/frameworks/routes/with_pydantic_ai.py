import desk
from pydantic_ai import Agent, InstrumentationSettings, ModelMessagesTypeAdapter

from goldgate.frameworks import record

MODELS = {
    "chat": "openai-chat:gpt-4o",
    "responses": "openai-responses:gpt-4o",
    "messages": "anthropic:claude-sonnet-4-5",
}


def run(ask, api, stream):
    agent = Agent(MODELS[api], tools=[desk.get_order, desk.refund])
    return agent.run_sync(ask, event_stream_handler=drain if stream else None)


async def drain(context, events):
    async for _ in events:
        pass


def plain(ask, api, stream):
    return run(ask, api, stream).output


def hooked(ask, api, stream, ctx):
    with record(ctx):
        return plain(ask, api, stream)


def reporting(ask, api, stream, ctx):
    result = run(ask, api, stream)
    messages = ModelMessagesTypeAdapter.dump_python(result.all_messages(), mode="json")
    ctx.record(messages=messages, usage=result.usage)
    return result.output


def everything(ask, api, stream, ctx):
    desk.start_exporting(instrument)
    return hooked(ask, api, stream, ctx)


def instrument(provider):
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))


if __name__ == "__main__":
    desk.export_spans(instrument, plain)
