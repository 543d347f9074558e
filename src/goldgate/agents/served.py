"""What commands and HTTP endpoints share: the addresses that they get, and how they reply."""

import json
from typing import Any

from goldgate.agents.base import Agent, Call
from goldgate.agents.context import add_report
from goldgate.core.limits import RECORD_SIZE
from goldgate.core.text import preview
from goldgate.core.values import NotJson, to_json
from goldgate.files.text import without_mark
from goldgate.records.errors import BadInput
from goldgate.records.tools import Scene
from goldgate.records.trace import Trace

_REPORTED_KEYS = {"messages", "actions", "usage"}
ESCALATIONS = ("escalate", "indeterminate")


class ServedAgent(Agent):
    """An agent outside this process, which is told where its trial's tools and sandboxes are."""

    async def ask(self, given: Any, addresses: dict[str, str], scene: Scene | None) -> Trace:
        """Send the input to the agent, and return its trace.

        `addresses` has keys such as TOOLS_URL, and is empty for a plain case.
        """
        raise NotImplementedError

    async def run(self, call: Call) -> Trace:
        proxy = self.runtime.proxy
        if proxy is None:
            return await self._ask_with_tools(call, {})
        recording = proxy.record(call.scene)
        trace = await self._ask_with_tools(call, recording.addresses)
        recording.finish(trace)
        return trace

    async def _ask_with_tools(self, call: Call, base_urls: dict[str, str]) -> Trace:
        if call.scene is None and not self.surroundings.toolbox.tools:
            return await self.ask(call.input, base_urls, None)
        scene = call.scene or Scene()
        gateway = self.runtime.open_gateway(scene, call.input)
        access = self.runtime.server.admit(gateway)
        addresses = base_urls | {
            "TOOLS_URL": access.tools_url,
            "MCP_URL": access.mcp_url,
            "TOOLS_TOKEN": access.token,
            "SANDBOXES": json.dumps(scene.sandboxes),  # ASCII, as a header must be
            "NOW": scene.now or scene.time().isoformat(),
        }
        trace = None
        try:
            trace = await self.ask(call.input, addresses, scene)
            return trace
        finally:
            if trace is None or trace.failure == "timeout":
                gateway.abandon()
            gateway.finish(Trace() if trace is None else trace, connected=False)
            access.release()


def parse_reply(text: str) -> Any:
    """Return the JSON value of the text, or else the text."""
    text = without_mark(text).strip()
    try:
        return to_json(json.loads(text))
    except (ValueError, RecursionError, NotJson):
        return text


def trace_of_reply(reply: Any) -> Trace:
    """Return the trace of a reply: a mapping of `output` and reports, or else the answer alone."""
    wrapped = isinstance(reply, dict) and "output" in reply
    if not wrapped or not (
        reply.keys() & _REPORTED_KEYS or reply.keys() <= {"output", *ESCALATIONS}
    ):
        return Trace(output=reply)
    trace = Trace(output=reply["output"], escalated=any(reply.get(k) is True for k in ESCALATIONS))
    if error := reply.get("error"):
        trace.error = f"the reply reports an error: {preview(error, 300)}"
        trace.failure = "exception"
    try:
        add_report(trace, reply)
    except BadInput as error:
        trace.error, trace.failure = f"the reply's {error}".replace("\n", ". "), "exception"
    return trace


def too_large() -> Trace:
    """Return the trace of a trial whose answer is past the size limit."""
    error = RECORD_SIZE.exceeded("the answer")
    return Trace(error=f"{error.cause}. {error.remedy}", failure="exception")
