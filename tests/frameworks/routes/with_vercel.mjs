// A command agent. Its argument is the route by which goldgate is to see what it did.
import { json } from "node:stream/consumers";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, registerTelemetry, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const tools = {
  get_order: tool({
    inputSchema: z.object({ order: z.string() }),
    execute: ({ order }) => `${order} is late`,
  }),
  refund: tool({
    inputSchema: z.object({ order: z.string(), amount: z.number() }),
    execute: ({ amount }) => `paid ${amount}`,
  }),
};

async function instrument(integration) {
  const { BatchSpanProcessor, NodeTracerProvider } = await import("@opentelemetry/sdk-trace-node");
  const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-http");
  const spanProcessors = [new BatchSpanProcessor(new OTLPTraceExporter())];
  const provider = new NodeTracerProvider({ spanProcessors });
  provider.register();
  registerTelemetry(new (await import("@ai-sdk/otel"))[integration]());
  return provider;
}

const route = process.argv[2];
const integration = {
  otlp: "OpenTelemetry",
  legacy_otlp: "LegacyOpenTelemetry",
  all: "OpenTelemetry",
}[route];
const provider = integration && (await instrument(integration));
const { ask, api, stream } = await json(process.stdin);
const model = api === "messages" ? anthropic("claude-sonnet-4-5") : openai[api]("gpt-4o");
const generate = stream ? streamText : generateText;
const result = await generate({ model, tools, prompt: ask, stopWhen: stepCountIs(5) });
if (stream) await result.consumeStream();
const report = { messages: await result.responseMessages, usage: await result.totalUsage };
await provider?.shutdown();
const reports = ["reported", "all"].includes(route);
console.log(JSON.stringify({ output: await result.text, ...(reports && report) }));
