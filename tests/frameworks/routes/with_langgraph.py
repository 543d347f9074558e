import desk
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from goldgate.frameworks import record


def run(ask, api, stream):
    model = ChatOpenAI(
        model="gpt-4o", use_responses_api=api == "responses", streaming=stream, stream_usage=True
    )
    agent = create_agent(model, [desk.get_order, desk.refund])
    return agent.invoke({"messages": [("user", ask)]})["messages"]


def plain(ask, api, stream):
    return run(ask, api, stream)[-1].text


def hooked(ask, api, stream, ctx):
    with record(ctx):
        return plain(ask, api, stream)


def reporting(ask, api, stream, ctx):
    messages = run(ask, api, stream)
    ctx.record(messages=messages)
    for message in messages:
        if message.type == "ai":
            ctx.record(usage=message.usage_metadata)
    return messages[-1].text


def everything(ask, api, stream, ctx):
    desk.start_exporting(instrument)
    return hooked(ask, api, stream, ctx)


def instrument(provider):
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=provider)


if __name__ == "__main__":
    desk.export_spans(instrument, plain)
