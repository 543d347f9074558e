// Connects a TypeScript agent to goldgate. `goldgate init --typescript` wrote it.
import { writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";

const UNAVAILABLE = 75;

// The reply has a file of its own, so the agent may log anywhere. Run by hand, it is printed.
const file = process.env.GOLDGATE_REPLY_FILE;
delete process.env.GOLDGATE_REPLY_FILE; // it is not for the programs that the agent starts
// Until there is an answer, so that an early exit never leaves the logs to be graded.
const unfinished = { output: null, actions: null, error: "the agent never returned" };
if (file) writeFileSync(file, encode(unfinished));

export interface Tool {
  name: string;
  description: string;
  parameters: Record<string, any>; // a JSON Schema
  risk: string;
}

/** What the agent did by itself, in the form that its SDK gives. */
export interface Report {
  messages?: unknown[];
  actions?: unknown[];
  spans?: unknown[];
  usage?: object;
}

/** A tool call failed. `kind` says how, such as "denied", "rate_limit" or "lost_reply". */
export class ToolError extends Error {
  name = "ToolError";
  kind = "error";
  retryAfter?: number; // seconds
}

/** Throw this when the model's provider is down. The trial is then not held against the agent. */
export class Unavailable extends Error {
  name = "Unavailable";
}

/** One trial's line to goldgate. */
export class Context {
  /** The case's clock, or else the real one. */
  readonly now = new Date(process.env.GOLDGATE_NOW ?? Date.now());
  /** Each sandbox's address, by its name. */
  readonly sandboxes: Record<string, any> = JSON.parse(process.env.GOLDGATE_SANDBOXES ?? "{}");
  #reply: Record<string, any>;

  constructor(reply: Record<string, any>) {
    this.#reply = reply;
  }

  /** Lists the suite's tools. */
  async tools(): Promise<Tool[]> {
    return process.env.GOLDGATE_TOOLS_URL ? send("") : [];
  }

  /** Calls a tool. With a `note`, the call waits for the approver, who is shown the note. */
  call<Result = any>(tool: string, args: unknown = {}, note?: string): Promise<Result> {
    const query = note === undefined ? "" : `?${new URLSearchParams({ note })}`;
    return send(`/${encodeURIComponent(tool)}${query}`, args);
  }

  /** Writes what the agent means to do into the audit log. */
  async plan(plan: unknown): Promise<void> {
    await send("", { plan });
  }

  /** Hands the case over to a person. */
  escalate(reason = ""): void {
    Object.assign(this.#reply, { escalate: true, escalation_reason: reason });
  }

  /** Reports what the agent did by itself. Each call adds to the earlier ones. */
  record(report: Report): void {
    for (const [key, value] of Object.entries(report)) {
      if (value != null) this.#reply[key] = (this.#reply[key] ?? []).concat(value);
    }
  }
}

/** Calls the agent with the trial's input, gives goldgate its answer, and ends the process. */
export async function run<Input = any>(agent: (input: Input, ctx: Context) => unknown) {
  const reply: Record<string, any> = {};
  try {
    reply.output = (await agent((await json(process.stdin)) as Input, new Context(reply))) ?? null;
    if (file) writeFileSync(file, encode(reply));
    else await print(process.stdout, encode(reply));
  } catch (error) {
    await print(process.stderr, error instanceof Error ? `${error.stack}` : `Error: ${error}`);
    process.exit(error instanceof Unavailable ? UNAVAILABLE : 1);
  }
  process.exit(0); // an open connection would otherwise hold the trial until its timeout
}

async function send(path: string, body?: unknown): Promise<any> {
  const url = process.env.GOLDGATE_TOOLS_URL;
  if (!url) throw new Error("there are no tools; declare them under `tools` in the suite");
  const post = body === undefined ? {} : { method: "POST", body: encode(body) };
  const response = await fetch(url + path, post);
  const result: any = await response.json();
  if (response.ok) return result;
  const details = { kind: result.kind, retryAfter: result.retry_after };
  throw Object.assign(new ToolError(result.error), details);
}

/** Returns JSON. Left to itself, JSON.stringify would make null or {} of some values. */
function encode(value: unknown): string {
  return JSON.stringify(value, (key, item) => {
    if (item instanceof Promise) throw new TypeError(`'${key}' is a promise; await it`);
    if (item instanceof Map) return Object.fromEntries(item);
    if (item instanceof Set) return [...item];
    const isNotFinite = typeof item === "number" && !Number.isFinite(item);
    return isNotFinite || typeof item === "bigint" ? String(item) : item;
  });
}

function print(stream: NodeJS.WriteStream, line: string): Promise<unknown> {
  return new Promise((done) => stream.write(`\n${line}\n`, done));
}
